// docs/performance.md says what each benchmark measures.

#include "tools/bench/bench.h"

int main(int count, char** words) {
  if (count != 3 || std::string_view(words[1]) != "--first-call")
    return kernary::bench::run_all(count, words);
  kernary::bench::measure_first_call(words[2]);
  return 0;
}
