// Stacks that differ in a single word take turns in a hot loop, where the probes know them by heart.
#include "rounds.h"

OWN_FRAME int open_null(void) {
  // Its pages are never touched, so the probes have to read around them.
  volatile char buffer[40000];
  buffer[0] = 0;
  return open("/dev/null", O_RDONLY) + buffer[0]; // @helper
}

OWN_FRAME int shared(void) {
  return MUST(open_null());
}

OWN_FRAME int tidy(void) {
  return MUST(shared()); // @tidy
}

OWN_FRAME int untidy(void) {
  return MUST(shared()); // @untidy
}

int main(void) {
  while (next_round()) {
    for (int i = 1; i <= 30000; i++) {
      int fd = (i % 3 ? tidy : untidy)();
      if (i % 3000) close(fd);
      // Leaves the reader time to teach the probes, however busy the machine is.
      if (i % 100 == 0) usleep(3000);
    }
  }
}
