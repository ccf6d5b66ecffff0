// A stand-in for NVRTC, which compiles CUDA source for the host. Its image is a line that names the
// target, a line with a PTX version, and a shared library in hex.

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <regex>
#include <span>
#include <sstream>
#include <vector>

namespace {

namespace fs = std::filesystem;

constexpr std::array levels = {75, 80, 86, 90};

struct Program {
  std::string source;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string log;
  std::string image;
};

std::string read(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

/// Makes includes local, and points each array of dynamic shared memory at the one buffer.
std::string for_the_host(const std::string& text) {
  const std::string local =
      std::regex_replace(text, std::regex("#include \"/source/"), "#include \"");
  return std::regex_replace(local, std::regex(R"(extern __shared__ (\w+) (\w+)\[\];)"),
                            "auto* $2 = reinterpret_cast<$1*>(stand_in_dynamic_shared);");
}

std::string entry_points(const std::string& source) {
  const std::regex kernel(R"(\nKERNARY_KERNEL\((\w+),)");
  std::string text = "\nnamespace kernary::detail {\n";
  for (std::sregex_iterator found(source.begin(), source.end(), kernel);
       found != std::sregex_iterator(); ++found) {
    text += fmt::format(
        "extern \"C\" STAND_IN_UNTRACED void enter_{0}(StandInMachine* m, void* p) {{ "
        "stand_in_enter({0}, m, p); "
        "}}\n",
        found->str(1));
  }
  return text + "}\n";
}

int size_of(const std::string& text, std::size_t* size) {
  *size = text.size() + 1;
  return 0;
}

int copy(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = levels.size();
  return 0;
}

int nvrtcGetSupportedArchs(int* list) {
  std::memcpy(list, levels.data(), sizeof levels);
  return 0;
}

int nvrtcCreateProgram(void** handle, const char* source, const char* /*name*/, int count,
                       const char* const* contents, const char* const* paths) {
  auto program = std::make_unique<Program>(Program{.source = source});
  for (int i = 0; i < count; ++i) program->headers.emplace_back(paths[i], contents[i]);
  *handle = program.release();
  return 0;
}

int nvrtcDestroyProgram(void** handle) {
  std::default_delete<Program>()(static_cast<Program*>(*handle));
  return 0;
}

int nvrtcCompileProgram(void* handle, int /*count*/, const char* const* options) {
  Program& program = *static_cast<Program*>(handle);
  const fs::path folder =
      fs::temp_directory_path() / fmt::format("kernary-stand-in-{}", ::getpid());
  fs::create_directories(folder);
  for (const auto& [path, content] : program.headers) {
    std::ofstream(folder / fs::path(path).filename()) << for_the_host(content);
  }
  std::ofstream(folder / "main.cpp")
      << for_the_host(program.source) << entry_points(program.source);
  const std::string command = fmt::format(
      "cd '{}' && clang++-19 -std=c++20 -O1 -w -fPIC -shared -fuse-ld=lld -nostdinc -nostdlib++ "
      "-fwrapv"
      " -fno-strict-aliasing -ffp-contract=off -fsanitize-coverage=func,trace-loads,trace-stores"
      " -fno-sanitize-link-runtime -include '" KERNARY_SOURCE_DIR
      "/tests/cuda/stand_in/builtins.h'"
      " main.cpp -lm -o image 2> log",
      folder.string());
  const int status = std::system(command.c_str());  // NOLINT(concurrency-mt-unsafe)
  program.log = read(folder / "log");
  const std::string library = read(folder / "image");
  const std::string_view target = std::strchr(options[0], '=') + 1;
  program.image = fmt::format(
      "{}\n{} 9.0\n{:02x}", target, target.starts_with("sm_") ? "cubin" : ".version",
      fmt::join(std::span(reinterpret_cast<const unsigned char*>(library.data()), library.size()),
                ""));
  fs::remove_all(folder);
  return status;
}

int nvrtcGetProgramLogSize(void* handle, std::size_t* size) {
  return size_of(static_cast<Program*>(handle)->log, size);
}
int nvrtcGetProgramLog(void* handle, char* to) {
  return copy(static_cast<Program*>(handle)->log, to);
}
int nvrtcGetCUBINSize(void* handle, std::size_t* size) {
  return size_of(static_cast<Program*>(handle)->image, size);
}
int nvrtcGetCUBIN(void* handle, char* to) { return copy(static_cast<Program*>(handle)->image, to); }
int nvrtcGetPTXSize(void* handle, std::size_t* size) { return nvrtcGetCUBINSize(handle, size); }
int nvrtcGetPTX(void* handle, char* to) { return nvrtcGetCUBIN(handle, to); }

}  // extern "C"
#pragma GCC visibility pop
