#include "compiler/triton/compiler.h"

#include <unistd.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "cache/base/environment.h"
#include "cache/base/text.h"
#include "compiler/driver/installation.h"

namespace kernary {
namespace {

/// Empty if there is none.
std::string find_python() {
  const auto named = environment("KERNARY_TRITON_PYTHON");
  if (named && named->find('/') != std::string::npos) return std::filesystem::absolute(*named);
  std::string folders = environment("PATH").value_or("");
  // That of the package's own environment comes first, and need not have been activated.
  const std::filesystem::path packages = (worker_folder() / "../../..").lexically_normal();
  if (!named && packages.parent_path().filename() == "site-packages")
    folders =
        fmt::format("{}:{}", (packages / "../../../bin").lexically_normal().string(), folders);
  for (const std::string& name : {named.value_or("python"), named.value_or("python3")}) {
    for (const std::filesystem::path folder : split(folders, ':')) {
      if (::access((folder / name).c_str(), X_OK) == 0)
        return std::filesystem::absolute(folder / name);
    }
  }
  return "";
}

TritonKernel::Values values_from(const nlohmann::json& json) {
  TritonKernel::Values values;
  for (const auto& [name, value] : json.items())
    values[name] = value.is_null() ? std::nullopt : std::optional(value.get<std::int64_t>());
  return values;
}

TritonKernel kernel_from(const nlohmann::json& json) {
  TritonKernel kernel{.defaults = values_from(json.at("defaults")),
                      .heuristics = json.at("heuristics")};
  for (const nlohmann::json& each : json.at("parameters")) {
    kernel.parameters.push_back({each.at("name"), each.at("is_constexpr"), each.at("type"),
                                 each.at("specializes"), each.at("specializes_on_alignment")});
  }
  for (const nlohmann::json& config : json.at("configs"))
    kernel.configs.push_back(values_from(config));
  return kernel;
}

}  // namespace

TritonCompiler::TritonCompiler(const std::vector<Sources::File>& files,
                               std::span<const Declaration> overloads)
    : command_{find_python(), worker_folder() / "kernary-triton-worker.py"},
      pool_(command_, std::clamp(std::thread::hardware_concurrency(), 1U, 8U)) {
  for (const Sources::File& file : files)
    files_.insert(files_.end(), {file.real_path, file.content});
  for (const Declaration& overload : overloads) {
    for (const Step& step : overload.steps) calls_.insert(step.call);
  }
}

std::string TritonCompiler::ask(protocol::Message request) {
  if (command_.front().empty()) {
    fail<CompileError>(
        "compiling a Triton kernel needs Python: put one on PATH, or set KERNARY_TRITON_PYTHON");
  }
  if (std::error_code ignored; !std::filesystem::exists(command_.back(), ignored))
    fail<CompileError>("no compiler is installed: {} is missing", command_.back());
  request.insert(request.end(), files_.begin(), files_.end());
  protocol::Message reply = pool_.ask(request);
  if (reply[0] != "ok") fail<CompileError>("{} does not compile:\n{}", files_.front(), reply[1]);
  return std::move(reply[1]);
}

TritonCompiler::Description TritonCompiler::describe() {
  try {
    const auto json = nlohmann::json::parse(ask({"describe", nlohmann::json(calls_).dump()}));
    Description described{.identity = json.at("identity")};
    for (const auto& [name, kernel] : json.at("kernels").items())
      described.kernels[name] = kernel_from(kernel);
    return described;
  } catch (const CompileError& error) {
    return {.error = error.what()};
  }
}

// The lock is not held while Python runs, because another thread may fork meanwhile.
const TritonCompiler::Description& TritonCompiler::description() {
  if (const std::scoped_lock lock(mutex_); description_) return *description_;
  Description described = describe();
  const std::scoped_lock lock(mutex_);
  return description_ ? *description_ : description_.emplace(std::move(described));
}

const TritonKernel& TritonCompiler::kernel(const std::string& name) {
  required_identity();
  return description().kernels.at(name);
}

std::string TritonCompiler::build_image(const Program& program) {
  try {
    return ask({"compile", program.target.name(), program.source});
  } catch (const CompileError& error) {
    fail<CompileError>("{}: {}", program.op, error.what());
  }
}

}  // namespace kernary
