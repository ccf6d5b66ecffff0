#include "compiler/graph/weights.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "cache/base/checked.h"
#include "cache/base/hash.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "compiler/frontend/safetensors.h"

namespace kernary {
namespace {

/// As in kernels_src/ops/packed_linear.cpp.
constexpr std::int64_t panel_width = 16;
constexpr std::int64_t weight_alignment = 64;

std::int64_t padding_after(std::int64_t bytes) { return -bytes & (weight_alignment - 1); }

std::int64_t stored_bytes(const WeightUse& use) {
  const std::vector<std::int64_t> sizes = stored_sizes(use);
  const auto element = static_cast<std::int64_t>(size_of((*use.file)[use.name].dtype));
  return std::accumulate(sizes.begin(), sizes.end(), element, checked_multiply);
}

/// The offset of each element of one feature, in row-major order.
std::vector<std::int64_t> offsets_in_feature(const WeightUse::Panels& view) {
  std::vector<std::int64_t> offsets = {view.offset};
  for (std::size_t dim = 1; dim < view.sizes.size(); ++dim) {
    std::vector<std::int64_t> longer;
    for (const std::int64_t outer : offsets) {
      for (std::int64_t i = 0; i < view.sizes[dim]; ++i)
        longer.push_back(outer + (i * view.strides[dim]));
    }
    offsets = std::move(longer);
  }
  return offsets;
}

/// From a panel of [3, 3, ...] to one of [4, 4, ...], with one rounding.
std::vector<float> winograd_panel(std::string_view plain) {
  constexpr std::array<std::array<double, 3>, 4> g = {
      {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
  std::vector<float> taps(plain.size() / sizeof(float));
  std::memcpy(taps.data(), plain.data(), plain.size());
  const std::size_t filters = taps.size() / 9;
  std::vector<float> points;
  points.reserve(16 * filters);
  std::vector<double> sums;
  for (std::size_t point = 0; point < 16; ++point) {
    sums.assign(filters, 0);
    for (std::size_t tap = 0; tap < 9; ++tap) {
      const double factor = g[point / 4][tap / 3] * g[point % 4][tap % 3];
      for (std::size_t i = 0; factor != 0 && i < filters; ++i)
        sums[i] += factor * taps[(tap * filters) + i];
    }
    points.insert(points.end(), sums.begin(), sums.end());
  }
  return points;
}

template <class Element>
std::string_view bytes_of(const std::vector<Element>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

template <class Element>
void write_panels(const WeightUse::Panels& view, const std::string& saved,
                  const std::function<void(std::string_view)>& sink) {
  const std::vector<std::int64_t> offsets = offsets_in_feature(view);
  std::vector<Element> panel;
  for (std::int64_t first = 0; first < view.sizes[0]; first += panel_width) {
    panel.assign(offsets.size() * panel_width, 0);
    const std::int64_t features = std::min(panel_width, view.sizes[0] - first);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      for (std::int64_t feature = 0; feature < features; ++feature) {
        const std::int64_t from = offsets[i] + ((first + feature) * view.strides[0]);
        std::memcpy(&panel[(i * panel_width) + feature], &saved[from * sizeof(Element)],
                    sizeof(Element));
      }
    }
    if (view.is_winograd) {
      sink(bytes_of(winograd_panel(bytes_of(panel))));
    } else {
      sink(bytes_of(panel));
    }
  }
}

class WeightsFile final : public PackedWeights {
 public:
  explicit WeightsFile(std::vector<WeightUse> uses) : uses_(std::move(uses)) {
    nlohmann::json header = nlohmann::json::object();
    Hasher hasher;
    std::int64_t end = 0;
    const auto add = [&](const std::string& name, DType dtype,
                         const std::vector<std::int64_t>& sizes, std::int64_t bytes) {
      header[name] = {{"dtype", info(dtype).safetensors_name},
                      {"shape", sizes},
                      {"data_offsets", {end, end + bytes}}};
      end += bytes;
    };
    for (const WeightUse& use : uses_) {
      const std::string name =
          fmt::format("{} {}{}", offsets_.size(), use.name, use.panels ? " (packed)" : "");
      offsets_.push_back(end);
      add(name, (*use.file)[use.name].dtype, stored_sizes(use), stored_bytes(use));
      // The format allows no gaps.
      if (const std::int64_t gap = padding_after(end))
        add(name + " padding", DType::u8, {gap}, gap);
      hasher.add(use.file_digest);
      if (use.panels)
        hasher.add(fmt::format("{} {} {}", fmt::join(use.panels->sizes, ","),
                               fmt::join(use.panels->strides, ","), use.panels->offset));
    }
    std::string text = header.dump();
    text.append(padding_after(8 + std::ssize(text)), ' ');
    header_ = Hasher().add(text).bytes();  // Its length, and then itself.
    for (std::int64_t& offset : offsets_) offset += std::ssize(header_);
    key_ = hasher.add(header_).digest();
  }

  [[nodiscard]] const std::vector<std::int64_t>& offsets() const { return offsets_; }
  [[nodiscard]] const std::string& key() const override { return key_; }

  void write(const std::function<void(std::string_view)>& sink) const override {
    sink(header_);
    for (const WeightUse& use : uses_) {
      throw_if_interrupted();
      write_tensor(use, sink);
      sink(std::string(padding_after(stored_bytes(use)), '\0'));
    }
    check_sources();  // Last, so that it also finds a change that was made meanwhile.
  }

 private:
  static void write_tensor(const WeightUse& use,
                           const std::function<void(std::string_view)>& sink) {
    const Safetensors::Entry& entry = (*use.file)[use.name];
    const std::string saved = use.file->read(entry);
    if (!use.panels) return sink(saved);
    switch (size_of(entry.dtype)) {
      case 2:
        return write_panels<std::uint16_t>(*use.panels, saved, sink);
      case 4:
        return write_panels<std::uint32_t>(*use.panels, saved, sink);
      default:
        return write_panels<std::uint64_t>(*use.panels, saved, sink);
    }
  }

  void check_sources() const {
    std::set<const Safetensors*> checked;
    for (const WeightUse& use : uses_) {
      if (!checked.insert(use.file.get()).second) continue;
      if (const std::string actual = use.file->digest(); actual != use.file_digest) {
        fail(ErrorCode::damaged,
             "{} is damaged, or is not the file that the graph was written for: its digest is {}, "
             "not {}",
             use.file->path().string(), actual, use.file_digest);
      }
    }
  }

  std::vector<WeightUse> uses_;
  std::vector<std::int64_t> offsets_;
  std::string header_;
  std::string key_;
};

}  // namespace

std::vector<std::int64_t> stored_sizes(const WeightUse& use) {
  if (!use.panels) return (*use.file)[use.name].sizes;
  std::vector<std::int64_t> sizes = use.panels->sizes;
  sizes[0] = (sizes[0] + panel_width - 1) / panel_width;
  if (use.panels->is_winograd) sizes[1] = sizes[2] = 4;
  sizes.push_back(panel_width);
  return sizes;
}

WeightsLayout lay_out_weights(const Graph& graph) {
  // In the order of the text, which unlike that of the launches is the same for every guard.
  std::set<std::int64_t> read;
  for (const Node& node : graph.nodes) {
    for (const Node::Access& access : node.accesses) {
      const Buffer& buffer = graph.buffers[access.tensor.buffer];
      if (buffer.kind == Buffer::Kind::weights) read.insert(buffer.index);
    }
  }
  if (read.empty()) return {};
  std::vector<WeightUse> uses;
  uses.reserve(read.size());
  for (const std::int64_t index : read) uses.push_back(graph.weights[index]);
  const auto file = std::make_shared<const WeightsFile>(std::move(uses));
  WeightsLayout layout{file, std::vector<std::int64_t>(graph.weights.size())};
  for (std::size_t i = 0; const std::int64_t index : read)
    layout.offsets[index] = file->offsets()[i++];
  return layout;
}

}  // namespace kernary
