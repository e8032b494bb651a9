// Built for macOS by the tests, for its addresses and lines. It never runs.
void call(void) {}

void open_file(void) {
  call(); // @open
}

void open_terminal(void) {
  call(); // @terminal
}

void start_server(void) {
  call(); // @spawn
}

void stop_server(void) {
  call(); // @kill
}

int main(void) {
  open_file(); // @main
}
