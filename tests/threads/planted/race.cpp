// ThreadSanitizer must report this race, or its silence about the library means nothing.
#include "src/runtime/team.hpp"

volatile int unguarded = 0;

int main() {
  xdna_gemm::run_team(4, [](xdna_gemm::Teammate self) {
    for (int round = 0; round < 100; ++round) {
      unguarded = self.index;
#pragma omp barrier
    }
  });
}
