#include "runtime/python/interop/libtorch.h"

#include <dlfcn.h>

#include <cstring>

#include "cache/base/text.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/values.h"

namespace kernary::python {
namespace {

/// The start of a `c10::DataPtr`. In one of PyTorch's own, the context is the data.
struct OwnedMemory {
  void* data;
  void (*deleter)(void* context);
  void* context;
};

template <class Field>
Field field_at(const void* object, std::size_t offset) {
  Field field;
  std::memcpy(static_cast<void*>(&field), static_cast<const char*>(object) + offset, sizeof field);
  return field;
}

/// The first word of the object that has the value.
template <class Word>
std::optional<std::size_t> offset_of(Word value, const void* object) {
  constexpr std::size_t largest_object = 256;
  for (std::size_t offset = 0; offset < largest_object; offset += sizeof value) {
    if (field_at<Word>(object, offset) == value) return offset;
  }
  return std::nullopt;
}

template <class Value>
Value or_unsupported(Value value, std::string_view lack) {
  if (value) return value;
  fail("PyTorch {} is not supported, as {}; Kernary needs 2.11 or later",
       nb::str(nb::object(nb::module_::import_("torch").attr("__version__"))).c_str(), lack);
}

template <class Function>
void find_in(void* library, const std::string& name, Function*& function) {
  function = reinterpret_cast<Function*>(
      or_unsupported(::dlsym(library, name.c_str()), "it lacks " + name));
}

std::int32_t constant_in(void* library, const std::string& name) {
  std::int32_t (*get)() = nullptr;
  find_in(library, name, get);
  return get();
}

}  // namespace

Libtorch::Libtorch() {
  const nb::module_ torch = nb::module_::import_("torch");
  tensor_type = reinterpret_cast<PyTypeObject*>(nb::object(torch.attr("Tensor")).release().ptr());
  const auto path = path_of(torch.attr("_C").attr("__file__"), "PyTorch's module");
  find_functions(or_unsupported(::dlopen(path.c_str(), RTLD_LAZY), "its module cannot be opened"));
  locate_fields();
}

void Libtorch::find_functions(void* library) {
  for (std::size_t i = 0;
       const char* name : {"bool", "uint8", "int8", "int16", "int32", "int64", "float16",
                           "bfloat16", "float32", "float64", "complex64", "complex128"}) {
    dtypes.at(i++) = constant_in(library, fmt::format("aoti_torch_dtype_{}", name));
  }
  for (std::size_t i = 0; const char* name : {"cpu", "cuda", "meta"}) {
    devices.at(i++) = constant_in(library, fmt::format("aoti_torch_device_type_{}", name));
  }
  find_in(library, "aoti_torch_get_dtype", get_dtype);
  find_in(library, "aoti_torch_get_device_index", get_device_index);
  find_in(library, "aoti_torch_get_dim", get_dim);
  find_in(library, "aoti_torch_get_sizes", get_sizes);
  find_in(library, "aoti_torch_get_strides", get_strides);
  find_in(library, "aoti_torch_get_storage_size", get_storage_size);
  find_in(library, "torch_get_const_data_ptr", get_const_data);
  find_in(library, "torch_get_mutable_data_ptr", get_mutable_data);
  find_in(library, "aoti_torch_empty_strided", empty_strided);
  find_in(library, "aoti_torch_delete_tensor_object", destroy);
  find_in(library, "torch_parallel_for", parallel_for);
  current_cuda_stream = reinterpret_cast<decltype(current_cuda_stream)>(
      ::dlsym(library, "aoti_torch_get_current_cuda_stream"));
  find_in(library, "_Z16THPVariable_WrapON2at10TensorBaseE", wrap);
  find_in(library, "_ZNK3c1010TensorImpl13requires_gradEv", requires_grad);
  find_in(library, "_ZN3c108GradMode10is_enabledEv", is_grad_enabled);
  find_in(library, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE", bump_version);
  find_in(library, "_ZN3c1015GetCPUAllocatorEv", cpu_allocator_);
  find_in(library, "_ZN3c1022GetDefaultCPUAllocatorEv", default_cpu_allocator_);
}

void Libtorch::locate_fields() {
  constexpr std::string_view unknown = "its tensors are laid out in an unknown way";
  const std::int64_t one = 1;
  Tensor* made = nullptr;
  or_unsupported(empty_strided(1, &one, &one, dtypes[0], devices[0], -1, &made) == 0, unknown);
  const nb::object sample = nb::steal(wrap(made));
  destroy(made);
  if (!sample) throw nb::python_error();
  const auto address_of = [](nb::handle it) { return nb::cast<std::uintptr_t>(it.attr("_cdata")); };
  tensor_offset_ = *or_unsupported(offset_of(address_of(sample), sample.ptr()), unknown);
  const Tensor* tensor = tensor_in(sample.ptr());

  // With no luck here, results just go without the pool.
  const nb::object storage = sample.attr("untyped_storage")();
  storage_offset_ = offset_of(address_of(storage), tensor->implementation);
  memory_offset_ = offset_of(nb::cast<std::uintptr_t>(storage.attr("data_ptr")()),
                             std::bit_cast<void*>(address_of(storage)));

  const nb::module_ internals = nb::module_::import_("torch._C");
  const auto keys = [&] {
    return nb::cast<std::uint64_t>(internals.attr("_dispatch_keys")(sample).attr("raw_repr")());
  };
  keys_offset_ = *or_unsupported(offset_of(keys(), tensor->implementation), unknown);
  internals.attr("_set_neg")(sample, true);
  or_unsupported(keys_of(tensor) == keys(), unknown);
}

std::uint64_t Libtorch::keys_of(const Tensor* tensor) const {
  return field_at<std::uint64_t>(tensor->implementation, keys_offset_);
}

// A tensor made around our memory could not be resized. PyTorch's own block is still untouched, so
// having it allocated and freed costs next to nothing.
void Libtorch::move_to_pool(const Tensor* fresh) const {
  std::int64_t bytes = 0;
  get_storage_size(fresh, &bytes);
  if (!cpu::block_pool().serves(bytes) || !storage_offset_ || !memory_offset_) return;
  if (cpu_allocator_() != default_cpu_allocator_()) return;
  char* storage = field_at<char*>(fresh->implementation, *storage_offset_);
  const auto theirs = field_at<OwnedMemory>(storage, *memory_offset_);
  if (theirs.context != theirs.data) return;
  void* data = cpu::block_pool().take(bytes);
  if (data == nullptr) return;
  const OwnedMemory ours{data, [](void* block) { cpu::block_pool().give_back(block); }, data};
  std::memcpy(storage + *memory_offset_, &ours, sizeof ours);
  theirs.deleter(theirs.context);
}

}  // namespace kernary::python
