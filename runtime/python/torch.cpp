// PyTorch's tensors, read through Python until the adapter is built, and then through that.

#include <nanobind/stl/string_view.h>

#include "cache/dtypes.h"
#include "cache/immortal.h"
#include "cache/key_rules.h"
#include "cache/text.h"
#include "runtime/host.h"
#include "runtime/python/accelerate.h"
#include "runtime/python/frameworks.h"
#include "runtime/python/values.h"

namespace kernary::python {
namespace {

using RangeFunction = void(std::int64_t begin, std::int64_t end, void* context);

/// What kernary.torch._tensors has found. The functions are of PyTorch's stable C interface.
struct Connection {
  PyTypeObject* tensor_type = nullptr;
  std::int32_t (*parallel_for)(std::int64_t begin, std::int64_t end, std::int64_t grain,
                               RangeFunction* work, void* context) = nullptr;
  std::int32_t (*current_cuda_stream)(std::int32_t device_index, void** stream) = nullptr;
  nb::handle describe;
  nb::handle allocate;
  nb::handle is_tracked;
  nb::handle try_to_note_write;
};

Connection connection;

template <class Pointer>
Pointer at_address(nb::handle address) {
  return std::bit_cast<Pointer>(nb::cast<std::uintptr_t>(address));
}

void connect() {
  if (connection.tensor_type != nullptr) return;
  const nb::module_ module = nb::module_::import_("kernary.torch._tensors");
  const auto kept = [&](const char* name) { return nb::object(module.attr(name)).release(); };
  connection.parallel_for = at_address<decltype(connection.parallel_for)>(kept("PARALLEL_FOR"));
  connection.current_cuda_stream =
      at_address<decltype(connection.current_cuda_stream)>(kept("CURRENT_CUDA_STREAM"));
  connection.describe = kept("describe");
  connection.allocate = kept("allocate");
  connection.is_tracked = kept("is_tracked");
  connection.try_to_note_write = kept("try_to_note_write");
  nb::module_::import_("kernary.torch._adapter").attr("load_if_built")();
  connection.tensor_type = reinterpret_cast<PyTypeObject*>(kept("TENSOR").ptr());
}

std::vector<std::int64_t> integers_of(nb::handle sequence) {
  std::vector<std::int64_t> integers;
  integers.reserve(max_rank);
  for (const nb::handle item : nb::borrow<nb::tuple>(sequence)) {
    integers.push_back(nb::cast<std::int64_t>(item));
  }
  return integers;
}

class ThroughPython final : public TorchFramework {
 public:
  TensorView read(PyObject* tensor, bool /*is_written*/) const override {
    const auto facts = nb::borrow<nb::tuple>(connection.describe(nb::handle(tensor)));
    const TensorOptions options{
        .strides = integers_of(facts[3]),
        .device = parse_device(nb::cast<std::string_view>(facts[4])),
        .keys = std::bit_cast<DispatchKeySet>(nb::cast<std::uint64_t>(facts[5])),
        .requires_grad = nb::cast<bool>(facts[6])};
    const DType dtype = all_dtypes.at(nb::cast<std::size_t>(facts[1]));
    return {at_address<void*>(facts[0]), TensorMeta(dtype, integers_of(facts[2]), options)};
  }

  PyObject* allocate(const TensorMeta& meta, void*& data) const override {
    const nb::object made =
        connection.allocate(static_cast<int>(meta.dtype()), tuple_of(meta.sizes()),
                            tuple_of(meta.strides()), std::string_view(to_string(meta.device())));
    data = at_address<void*>(made[1]);
    return nb::object(made[0]).release().ptr();
  }

  bool is_tracked(PyObject* tensor) const override {
    return nb::cast<bool>(connection.is_tracked(nb::handle(tensor)));
  }
  void note_write(PyObject* tensor) const override {
    if (!nb::cast<bool>(connection.try_to_note_write(nb::handle(tensor)))) refuse_inference_write();
  }
};

void run_on_torch_threads(std::int64_t count, std::int64_t grain,
                          const std::function<void(std::int64_t, std::int64_t)>& work) {
  auto* shared = &work;
  const auto run_range = [](std::int64_t begin, std::int64_t end, void* context) {
    (**static_cast<decltype(shared)*>(context))(begin, end);
  };
  if (connection.parallel_for(0, count, grain, run_range, static_cast<void*>(&shared)) != 0) {
    fail("PyTorch's threads could not run the kernel");
  }
}

}  // namespace

Stream TorchFramework::stream(Device device) const {
  if (device.type != DeviceType::cuda) return Stream(device);
  void* handle = nullptr;
  if (connection.current_cuda_stream == nullptr ||
      connection.current_cuda_stream(device.index, &handle) != 0) {
    fail("PyTorch has no current stream on {}", to_string(device));
  }
  return CudaStream::wrap(handle, device.index);
}

const Host* TorchFramework::host() const {
  static const Immortal<Host> host(Host({.parallel_for = run_on_torch_threads}));
  return &host.value;
}

DispatchKeySet TorchFramework::readable_keys(std::string_view text) {
  const DispatchKeySet keys = parse_dispatch_keys(text);
  const DeviceType device = keys.has("CUDA")   ? DeviceType::cuda
                            : keys.has("Meta") ? DeviceType::meta
                                               : DeviceType::cpu;
  if (const auto problem = why_unreadable(keys, device)) throw Error(*problem);
  return keys;
}

void TorchFramework::refuse_inference_write() {
  fail("an inference tensor can be written only under torch.inference_mode()");
}

const Framework* torch_if_tensor(nb::handle object) {
  static const Immortal<ThroughPython> through_python;
  if (connection.tensor_type == nullptr) {
    static const nb::handle name = interned("torch");
    const nb::object torch = if_imported(name);
    // A program that passes no tensor is spared the connection, and any fault in it.
    if (!torch || !nb::hasattr(torch, "Tensor") || !nb::isinstance(object, torch.attr("Tensor"))) {
      return nullptr;
    }
    connect();
  }
  if (PyObject_TypeCheck(object.ptr(), connection.tensor_type) == 0) return nullptr;
  return adapter() != nullptr ? &adapter()->tensors() : &through_python.value;
}

void define_torch(nb::module_& module) {
  module.def("connect_to_torch", connect);
  module.def("readable_keys", [](std::string_view text) {
    return std::bit_cast<std::uint64_t>(TorchFramework::readable_keys(text));
  });
}

}  // namespace kernary::python
