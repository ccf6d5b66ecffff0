#pragma once

#include <fcntl.h>
#include <kernary/kernary.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <stdexcept>

/// The f32 tensors of a .safetensors file, read where they are mapped.
class Safetensors {
 public:
  explicit Safetensors(const std::filesystem::path& path)
      : size_(std::filesystem::file_size(path)) {
    const int file = ::open(path.c_str(), O_RDONLY);
    void* start = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
    ::close(file);
    if (start == MAP_FAILED) throw std::runtime_error("cannot read " + path.string());
    bytes_.reset(static_cast<char*>(start), [size = size_](char* all) { ::munmap(all, size); });

    std::uint64_t length = 0;
    std::memcpy(&length, start, sizeof length);
    if (size_ < sizeof length || length > size_ - sizeof length) {
      throw std::runtime_error(path.string() + " is not a safetensors file");
    }
    data_start_ = sizeof length + length;
    header_ = nlohmann::json::parse(bytes_.get() + sizeof length, bytes_.get() + data_start_);
  }

  [[nodiscard]] bool has(const std::string& name) const { return header_.contains(name); }

  kernary::TensorView operator[](const std::string& name) const {
    const nlohmann::json& entry = header_.at(name);
    if (entry.at("dtype") != "F32") throw std::runtime_error(name + " is not f32");
    const kernary::TensorMeta meta(kernary::DType::f32,
                                   entry.at("shape").get<std::vector<std::int64_t>>());
    const std::size_t offset = entry.at("data_offsets").at(0);
    if (offset > size_ || data_start_ + offset + (meta.numel() * sizeof(float)) > size_) {
      throw std::runtime_error("the file ends before " + name + " does");
    }
    return {static_cast<const char*>(bytes_.get()) + data_start_ + offset, meta};
  }

 private:
  std::size_t size_;
  std::shared_ptr<char> bytes_;
  std::size_t data_start_ = 0;
  nlohmann::json header_;
};
