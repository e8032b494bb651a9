// Makes more records than a ring holds.
#pragma once
#include "rounds.h"

static inline void flood(int calls) {
  for (int i = 0; i < calls; i++) close(dup(0));
}
