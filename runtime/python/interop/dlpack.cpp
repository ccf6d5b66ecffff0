// `kernary.Tensor`, which consumes and produces DLPack capsules.

#include <kernary/current_stream.h>
#include <kernary/dlpack.h>

#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "cache/types/packed_meta.h"
#include "runtime/dispatch/host.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/gil.h"

namespace kernary::python {
namespace {

using namespace nb::literals;

/// DLManagedTensorVersioned, which headers before DLPack 1.0 lack.
struct Versioned {
  struct {
    std::uint32_t major;
    std::uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(Versioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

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
nb::object consume(nb::handle capsule) {
  auto* managed = content_of<Managed>(capsule.ptr());
  if (managed == nullptr) return {};
  PyCapsule_SetName(capsule.ptr(), used_name<Managed>);
  return nb::cast(from_dlpack(managed));
}

template <class Managed>
nb::object produce(const Tensor& tensor) {
  return nb::steal(PyCapsule_New(to_dlpack<Managed>(tensor), fresh_name<Managed>, [](PyObject* it) {
    if (auto* unconsumed = content_of<Managed>(it)) unconsumed->deleter(unconsumed);
  }));
}

nb::object capsule_of(nb::handle producer) {
  const int type = nb::cast<int>(nb::int_(producer.attr("__dlpack_device__")()[0]));
  nb::dict options;
  if (type == kDLCUDA || type == kDLCUDAManaged) options["stream"] = legacy_stream;
  try {
    return producer.attr("__dlpack__")("max_version"_a = nb::make_tuple(1, 0), **options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return producer.attr("__dlpack__")(**options);  // A producer from before DLPack 1.0.
}

nb::tuple device_of(const Tensor& tensor) {
  const DLDevice device = describe_as_dlpack(tensor).device;
  return nb::make_tuple(static_cast<int>(device.device_type), device.device_id);
}

nb::object export_tensor(const Tensor& tensor, nb::handle stream, nb::handle max_version,
                         nb::handle device, nb::handle copy) {
  if (copy.is(nb::bool_(true)) || (!device.is_none() && !device.equal(device_of(tensor)))) {
    throw nb::buffer_error("a kernary.Tensor can be shared, but not copied or moved");
  }
  const std::int64_t consumer = stream.is_none() ? legacy_stream : nb::cast<std::int64_t>(stream);
  if (consumer != legacy_stream && consumer != no_synchronization) {
    const ReleasedGil released;
    synchronize(Stream(tensor.device()));
  }
  const bool has_versions = !max_version.is_none() && nb::cast<int>(max_version[0]) >= 1;
  return has_versions ? produce<Versioned>(tensor) : produce<DLManagedTensor>(tensor);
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

nb::object import_dlpack(nb::handle producer) {
  const nb::object capsule = capsule_of(producer);
  if (nb::object tensor = consume<Versioned>(capsule)) return tensor;
  if (nb::object tensor = consume<DLManagedTensor>(capsule)) return tensor;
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
