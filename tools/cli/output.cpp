#include "tools/cli/output.h"

#include <cstdio>

#include "cache/base/files.h"
#include "cache/base/text.h"

namespace kernary::cli {

void say(std::string_view line) {
  if (std::fwrite(line.data(), 1, line.size(), stdout) != line.size() ||
      std::fputc('\n', stdout) == EOF) {
    fail_on_file("write", "standard output");
  }
}

void say_json(const Json& json) { say(json.dump(-1, ' ', false, Json::error_handler_t::replace)); }

Json json_of(std::span<const Difference> differences) {
  Json list = Json::array();
  for (const Difference& difference : differences) {
    list.push_back({{"argument", difference.argument},
                    {"field", to_string(difference.field)},
                    {"expected", difference.expected},
                    {"actual", difference.actual}});
  }
  return list;
}

Json json_of(std::span<const TensorMeta> tensors) {
  Json list = Json::array();
  for (const TensorMeta& tensor : tensors) {
    list.push_back({{"dtype", to_string(tensor.dtype())},
                    {"sizes", std::vector(tensor.sizes().begin(), tensor.sizes().end())},
                    {"strides", std::vector(tensor.strides().begin(), tensor.strides().end())},
                    {"device", to_string(tensor.device())}});
  }
  return list;
}

std::string counted(std::size_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

}  // namespace kernary::cli
