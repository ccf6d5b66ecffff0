// `kernary.Tensor`, which consumes and produces DLPack capsules.

#include <kernary/current_stream.h>
#include <kernary/dlpack.h>
#include <nanobind/stl/optional.h>

#include <cstring>
#include <optional>

#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "cache/types/packed_meta.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/backends/cuda/transfer.h"
#include "runtime/dispatch/host.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/interop/gil.h"

namespace kernary::python {
namespace {

using namespace nb::literals;

using Versioned = DLManagedTensorVersioned;

template <class Managed>
constexpr const char* used_name =
    std::is_same_v<Managed, Versioned> ? "used_dltensor_versioned" : "used_dltensor";
template <class Managed>
constexpr const char* fresh_name = used_name<Managed> + std::string_view("used_").size();

/// The stream that these calls run on, as DLPack numbers it.
constexpr std::int64_t legacy_stream = 1;
constexpr std::int64_t no_synchronization = -1;

template <class Managed>
Managed* content_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, fresh_name<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, fresh_name<Managed>));
}

template <class Managed>
std::optional<Tensor> consume(nb::handle capsule) {
  auto* managed = content_of<Managed>(capsule.ptr());
  if (managed == nullptr) return std::nullopt;
  PyCapsule_SetName(capsule.ptr(), used_name<Managed>);
  return from_dlpack(managed);
}

template <class Managed>
nb::object capsule_for(Managed* managed) {
  return nb::steal(PyCapsule_New(managed, fresh_name<Managed>, [](PyObject* capsule) {
    if (auto* unconsumed = content_of<Managed>(capsule)) unconsumed->deleter(unconsumed);
  }));
}

nb::object capsule_of(nb::handle producer) {
  const int type = nb::cast<int>(nb::int_(producer.attr("__dlpack_device__")()[0]));
  nb::dict options;
  if (type == kDLCUDA || type == kDLCUDAManaged) options["stream"] = legacy_stream;
  try {
    return producer.attr("__dlpack__")(
        "max_version"_a = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION), **options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return producer.attr("__dlpack__")(**options);  // A producer from before DLPack 1.0.
}

nb::tuple device_of(const Tensor& tensor) {
  const DLDevice device = describe_as_dlpack(tensor).device;
  return nb::make_tuple(static_cast<int>(device.device_type), device.device_id);
}

/// `result` has no gaps, as every `kernary.Tensor` that a program can hold is a call's result.
Tensor copy_of(const Tensor& result, bool to_cpu) {
  const ReleasedGil released;
  if (result.device().type == DeviceType::cuda) {
    Tensor on_host = cuda::download(result);
    if (!to_cpu) return cuda::upload(on_host);
    const TensorView view(on_host.data(), result.dtype(), result.sizes(),
                          {.strides = result.strides()});
    return {view, std::make_shared<Tensor>(std::move(on_host))};
  }
  const auto bytes = static_cast<std::size_t>(extent_of(result).end);
  std::shared_ptr<void> memory = cpu::allocate(bytes);
  if (bytes > 0) std::memcpy(memory.get(), result.data(), bytes);
  const TensorView view(memory.get(), result);
  return {view, std::move(memory)};
}

nb::object export_tensor(const Tensor& tensor, std::optional<std::int64_t> stream,
                         nb::handle max_version, nb::handle device, std::optional<bool> copy) {
  const bool moves = !device.is_none() && !device.equal(device_of(tensor));
  if (moves && (copy == false || !device.equal(nb::make_tuple(static_cast<int>(kDLCPU), 0)))) {
    throw nb::buffer_error("a kernary.Tensor can move only to the CPU, and only as a copy");
  }
  const bool copies = moves || copy == true;
  if (const std::int64_t consumer = stream.value_or(legacy_stream);
      consumer != legacy_stream && consumer != no_synchronization) {
    const ReleasedGil released;
    synchronize(Stream(tensor.device()));
  }
  Tensor exported = copies ? copy_of(tensor, moves) : tensor;
  if (max_version.is_none() || nb::cast<int>(max_version[0]) < 1) {
    return capsule_for(to_dlpack<DLManagedTensor>(std::move(exported)));
  }
  auto* managed = to_dlpack<Versioned>(std::move(exported));
  if (copies) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  return capsule_for(managed);
}

class Dlpack final : public Framework {
 public:
  TensorView read(PyObject* tensor, bool /*is_written*/) const override {
    return *nb::inst_ptr<Tensor>(tensor);
  }

  PyObject* allocate(const TensorMeta& meta, void*& data) const override {
    std::shared_ptr<void> memory = host_.allocate(extent_of(meta).end, meta.device());
    data = memory.get();
    return nb::cast(Tensor(TensorView(data, meta), std::move(memory))).release().ptr();
  }

 private:
  Host host_{CacheOptions{}};
};

}  // namespace

const Framework& dlpack() {
  static const Immortal<Dlpack> instance;
  return instance.value;
}

nb::object import_dlpack(nb::handle producer, bool is_written) {
  const nb::object capsule = capsule_of(producer);
  if (auto tensor = consume<Versioned>(capsule)) return nb::cast(*std::move(tensor));
  if (auto tensor = consume<DLManagedTensor>(capsule)) {
    if (!is_written) return nb::cast(*std::move(tensor));
    fail(
        "it counts as read-only, because its library uses a DLPack before 1.0, which cannot say "
        "that a tensor may be written. Upgrade that library, or use the result that a call "
        "returns.");
  }
  fail("its __dlpack__ did not return an unused DLPack capsule");
}

void define_dlpack(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", "A result for a library that has no `from_dlpack` to call.")
      .def("__dlpack__", export_tensor, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", device_of)
      .def("__repr__", [](const Tensor& tensor) {
        return nb::str(fmt::format("<kernary.Tensor {}>", to_string(tensor)).c_str());
      });
}

}  // namespace kernary::python
