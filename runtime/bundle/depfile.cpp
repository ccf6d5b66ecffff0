#include "runtime/bundle/depfile.h"

#include "cache/base/text.h"

namespace kernary {
namespace {

std::string in_make_syntax(const std::filesystem::path& path) {
  const std::string plain = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  // Make, Ninja and CMake have no escape for these on which they agree.
  if (plain.find_first_of("\n\r\t\\") != std::string::npos) {
    fail("a depfile cannot hold the path {}; rename it", printable(plain));
  }
  std::string escaped;
  for (const char c : plain) {
    if (c == ' ' || c == '#' || c == '$') escaped += c == '$' ? '$' : '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace

std::string depfile_rule(const std::filesystem::path& output,
                         const std::set<std::filesystem::path>& inputs) {
  return fmt::format("{}: {}\n", in_make_syntax(output), join(inputs, " ", in_make_syntax));
}

}  // namespace kernary
