// Each command leaves its terminal and a pipe behind.
#include "rounds.h"
#include <pty.h>

int main(void) {
  while (next_round()) {
    int master, control[2];
    MUST(pipe2(control, O_CLOEXEC));
    pid_t shell = MUST(forkpty(&master, NULL, NULL, NULL));
    if (shell == 0) _exit(0);
    MUST(waitpid(shell, NULL, 0));
  }
}
