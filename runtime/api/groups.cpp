#include <kernary/groups.h>

#include "cache/base/text.h"

namespace kernary {
namespace {

bool may_join(const TensorView& tensor, const TensorView& first) {
  const bool may_be_a_step = tensor.dtype() == DType::f32 || tensor.dtype() == DType::f64;
  if (tensor.device() != first.device()) return may_be_a_step && tensor.device() == Device::cpu();
  return tensor.dtype() == first.dtype() || may_be_a_step || tensor.dtype() == DType::bf16;
}

}  // namespace

std::map<DeviceAndDType, TensorGroup> group_by_device_and_dtype(std::span<const TensorList> lists,
                                                                bool with_indices) {
  constexpr std::string_view name = "group_by_device_and_dtype";
  if (lists.empty() || lists.front().empty()) fail("{}: the first list is empty", name);
  const std::size_t count = lists.front().size();
  for (std::size_t list = 1; list < lists.size(); ++list) {
    if (lists[list].empty() || lists[list].size() == count) continue;
    fail("{}: lists[{}] has {} items, but the first has {}", name, list, lists[list].size(), count);
  }
  std::map<DeviceAndDType, TensorGroup> groups;
  for (std::size_t item = 0; item < count; ++item) {
    const TensorView* first = lists.front()[item];
    if (first == nullptr) fail("{}: lists[0][{}] is none", name, item);
    TensorGroup& group = groups[{first->device(), first->dtype()}];
    group.lists.resize(lists.size());
    if (with_indices) group.indices.push_back(item);
    for (std::size_t list = 0; list < lists.size(); ++list) {
      if (lists[list].empty()) continue;
      const TensorView* tensor = lists[list][item];
      if (tensor != nullptr && !may_join(*tensor, *first)) {
        fail(
            "{}: lists[{}][{}] is {}, which differs in device or dtype from the {} of lists[0][{}]",
            name, list, item, to_string(*tensor), to_string(*first), item);
      }
      group.lists[list].push_back(tensor);
    }
  }
  return groups;
}

}  // namespace kernary
