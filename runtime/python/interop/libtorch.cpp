#include "runtime/python/interop/libtorch.h"

#include <dlfcn.h>
#include <nanobind/stl/filesystem.h>

#include <cstring>
#include <optional>

#include "cache/base/text.h"
#include "runtime/python/interop/frameworks.h"

namespace kernary::python {
namespace {

/// A thread-local variable, whose first word has the keys that differ from a thread's default.
constexpr const char* local_keys_symbol = "_ZN3c104impl26raw_local_dispatch_key_setE";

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
bool try_find_in(void* library, const std::string& name, Function*& function) {
  function = reinterpret_cast<Function*>(::dlsym(library, name.c_str()));
  return function != nullptr;
}

template <class Function>
void find_in(void* library, const std::string& name, Function*& function) {
  or_unsupported(try_find_in(library, name, function), "it lacks " + name);
}

std::int32_t constant_in(void* library, const std::string& name) {
  std::int32_t (*get)() = nullptr;
  find_in(library, name, get);
  return get();
}

}  // namespace

Libtorch::Libtorch() {
  const nb::module_ torch = nb::module_::import_("torch");
  const auto kept = [](nb::object it) {
    return reinterpret_cast<PyTypeObject*>(it.release().ptr());
  };
  tensor_type = kept(torch.attr("Tensor"));
  parameter_type = kept(torch.attr("nn").attr("Parameter"));
  const auto path = nb::cast<std::filesystem::path>(torch.attr("_C").attr("__file__"));
  library_ = or_unsupported(::dlopen(path.c_str(), RTLD_LAZY), "its module cannot be opened");
  find_functions();
  locate_fields();
}

void Libtorch::find_functions() {
  for (const DTypeInfo& each : dtype_table) {
    dtypes.at(static_cast<std::size_t>(each.dtype)) =
        constant_in(library_, fmt::format("aoti_torch_dtype_{}", each.library_name));
  }
  for (std::size_t i = 0; const char* name : {"cpu", "cuda", "meta"}) {
    devices.at(i++) = constant_in(library_, fmt::format("aoti_torch_device_type_{}", name));
  }
  find_in(library_, "aoti_torch_get_dtype", get_dtype);
  find_in(library_, "aoti_torch_get_device_index", get_device_index);
  find_in(library_, "aoti_torch_get_dim", get_dim);
  find_in(library_, "aoti_torch_get_sizes", get_sizes);
  find_in(library_, "aoti_torch_get_strides", get_strides);
  find_in(library_, "aoti_torch_get_storage_size", get_storage_size);
  find_in(library_, "torch_get_const_data_ptr", get_const_data);
  find_in(library_, "torch_get_mutable_data_ptr", get_mutable_data);
  find_in(library_, "aoti_torch_empty_strided", empty_strided);
  find_in(library_, "aoti_torch_delete_tensor_object", destroy);
  find_in(library_, "torch_parallel_for", parallel_for);
  try_find_in(library_, "aoti_torch_get_current_cuda_stream", current_cuda_stream);
  if (try_find_in(library_, "aoti_record_function_start", start_event) &&
      try_find_in(library_, "aoti_record_function_end", end_event)) {
    try_find_in(library_, "_ZN5torch8profiler4impl15profilerEnabledEv", is_profiling);
  }
  find_in(library_, "_Z16THPVariable_WrapON2at10TensorBaseE", wrap);
  find_in(library_, "_ZNK3c1010TensorImpl13requires_gradEv", requires_grad);
  find_in(library_, "_ZN3c108GradMode10is_enabledEv", is_grad_enabled);
  find_in(library_, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE", bump_version);
  find_in(library_, "_ZN3c1031get_default_dtype_as_scalartypeEv", default_dtype);
  or_unsupported(::dlsym(library_, local_keys_symbol), "it lacks thread-local dispatch keys");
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

  const nb::module_ internals = nb::module_::import_("torch._C");
  const auto keys = [&] {
    return nb::cast<std::uint64_t>(internals.attr("_dispatch_keys")(sample).attr("raw_repr")());
  };
  keys_offset_ = *or_unsupported(offset_of(keys(), tensor->implementation), unknown);
  internals.attr("_set_neg")(sample, true);
  or_unsupported(keys_of(tensor) == keys(), unknown);

  const nb::object in_place = internals.attr("DispatchKey").attr("ADInplaceOrView");
  inference_key_ =
      nb::cast<std::uint64_t>(internals.attr("DispatchKeySet")(in_place).attr("raw_repr")());
}

std::uint64_t Libtorch::keys_of(const Tensor* tensor) const {
  return field_at<std::uint64_t>(tensor->implementation, keys_offset_);
}

bool Libtorch::may_have_observers() const {
  thread_local const void* const local_keys = ::dlsym(library_, local_keys_symbol);
  return (field_at<std::uint64_t>(local_keys, 0) & ~inference_key_) != 0;
}

}  // namespace kernary::python
