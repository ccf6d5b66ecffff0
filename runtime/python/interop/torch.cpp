// PyTorch's tensors.

#include <algorithm>

#include "cache/base/text.h"
#include "cache/types/key_rules.h"
#include "runtime/dispatch/host.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/interop/libtorch.h"
#include "runtime/python/interop/view_maker.h"

namespace kernary::python {
namespace {

DeviceType device_type_of(DispatchKeySet keys) {
  if (keys.has("CUDA")) return DeviceType::cuda;
  return keys.has("Meta") ? DeviceType::meta : DeviceType::cpu;
}

class Torch final : public TorchFramework {
 public:
  [[nodiscard]] bool owns(PyObject* object) const {
    return PyObject_TypeCheck(object, torch_.tensor_type) != 0;
  }

  TensorView read(PyObject* object, bool is_written) const override {
    const Libtorch::Tensor* tensor = torch_.tensor_in(object);
    const Keys keys = keys_of(object);
    std::int32_t index = 0;
    if (keys.device == DeviceType::cuda) torch_.get_device_index(tensor, &index);
    std::int64_t rank = 0;
    const std::int64_t* sizes = nullptr;
    const std::int64_t* strides = nullptr;
    if (torch_.get_dim(tensor, &rank) != 0 || torch_.get_sizes(tensor, &sizes) != 0 ||
        torch_.get_strides(tensor, &strides) != 0) {
      fail("PyTorch cannot give its sizes");
    }
    const std::span shape(sizes, rank);
    // As sharded training leaves a parameter between uses.
    std::int64_t bytes = 0;
    torch_.get_storage_size(tensor, &bytes);
    if (bytes == 0 && std::ranges::count(shape, 0) == 0 && keys.device != DeviceType::meta) {
      fail("its storage has been freed");
    }
    void* data = nullptr;
    if ((is_written ? torch_.get_mutable_data : torch_.get_const_data)(tensor, &data) != 0) {
      fail("PyTorch cannot give its memory");
    }
    return ViewMaker::make(data, false, dtype_of(object), shape,
                           {.strides = std::span(strides, rank),
                            .device = {keys.device, static_cast<std::int16_t>(index)},
                            .keys = keys.ours,
                            .requires_grad = torch_.requires_grad(tensor->implementation)});
  }

  PyObject* allocate(const TensorMeta& meta, void*& data) const override {
    const Device device = meta.device();
    Libtorch::Tensor* made = nullptr;
    if (torch_.empty_strided(std::ssize(meta.sizes()), meta.sizes().data(), meta.strides().data(),
                             torch_.dtypes[static_cast<std::size_t>(meta.dtype())],
                             torch_.devices[static_cast<std::size_t>(device.type)],
                             device.type == DeviceType::cuda ? device.index : -1, &made) != 0) {
      // The exception that PyTorch programs catch.
      const nb::object error = nb::module_::import_("torch").attr("OutOfMemoryError");
      return PyErr_Format(error.ptr(), "cannot allocate %s", to_string(meta).c_str());
    }
    const std::unique_ptr<Libtorch::Tensor, decltype(torch_.destroy)> owner(made, torch_.destroy);
    if (device.type == DeviceType::cpu) torch_.move_to_pool(made);
    nb::object tensor = nb::steal(torch_.wrap(made));
    if (!tensor) return nullptr;
    // Only the CPU's allocation goes past the modes.
    if (device.type != DeviceType::cpu && Py_TYPE(tensor.ptr()) != torch_.tensor_type) {
      fail("a PyTorch mode made the result a tensor that has no memory of its own");
    }
    torch_.get_mutable_data(torch_.tensor_in(tensor.ptr()), &data);
    return tensor.release().ptr();
  }

  void move_to_pool(const void* fresh) const override {
    torch_.move_to_pool(static_cast<const Libtorch::Tensor*>(fresh));
  }

  bool is_tracked(PyObject* tensor) const override {
    if (torch_.requires_grad(torch_.tensor_in(tensor)->implementation) &&
        torch_.is_grad_enabled()) {
      return true;
    }
    static const nb::handle level = interned("_current_level");
    return nb::cast<int>(forward_ad_[level]) >= 0 &&
           !forward_ad_["unpack_dual"](nb::handle(tensor)).attr("tangent").is_none();
  }

  void note_write(PyObject* tensor) const override {
    try {
      torch_.bump_version(torch_.tensor_in(tensor));
    } catch (const std::exception&) {
      fail("an inference tensor can be written only under torch.inference_mode()");
    }
  }

  [[nodiscard]] Stream stream(Device device) const override {
    if (device.type != DeviceType::cuda) return Stream(device);
    void* handle = nullptr;
    if (torch_.current_cuda_stream == nullptr ||
        torch_.current_cuda_stream(device.index, &handle) != 0) {
      fail("PyTorch has no current stream on {}", to_string(device));
    }
    return CudaStream::wrap(handle, device.index);
  }

  [[nodiscard]] const Host* host() const override { return &host_; }

 private:
  struct Keys {
    std::uint64_t theirs;
    DispatchKeySet ours;
    DeviceType device;
  };

  /// The bits of a key set differ between releases of PyTorch, so each is translated by its names.
  Keys keys_of(PyObject* tensor) const {
    const std::uint64_t theirs = torch_.keys_of(torch_.tensor_in(tensor));
    const auto known = std::ranges::find(known_keys_, theirs, &Keys::theirs);
    if (known != known_keys_.end()) return *known;
    const nb::str text(nb::module_::import_("torch._C").attr("_dispatch_keys")(nb::handle(tensor)));
    const DispatchKeySet ours = readable_keys(text.c_str());
    return known_keys_.emplace_back(Keys{theirs, ours, device_type_of(ours)});
  }

  DType dtype_of(PyObject* tensor) const {
    std::int32_t number = -1;
    torch_.get_dtype(torch_.tensor_in(tensor), &number);
    const auto* found = std::ranges::find(torch_.dtypes, number);
    if (found != torch_.dtypes.end()) return static_cast<DType>(found - torch_.dtypes.begin());
    fail("the dtype {} is not supported", nb::str(nb::getattr(tensor, "dtype")).c_str());
  }

  void run_on_threads(std::int64_t count, std::int64_t grain,
                      const std::function<void(std::int64_t, std::int64_t)>& work) const {
    auto* shared = &work;
    const auto run_range = [](std::int64_t begin, std::int64_t end, void* context) {
      (**static_cast<decltype(shared)*>(context))(begin, end);
    };
    if (torch_.parallel_for(0, count, grain, run_range, static_cast<void*>(&shared)) != 0) {
      fail("PyTorch's threads could not run the kernel");
    }
  }

  Libtorch torch_;
  nb::dict forward_ad_ = nb::module_::import_("torch.autograd.forward_ad").attr("__dict__");
  Host host_{{.parallel_for = std::bind_front(&Torch::run_on_threads, this)}};
  mutable std::vector<Keys> known_keys_;
};

/// Never destroyed: threads outlive statics.
const Torch* connected = nullptr;

}  // namespace

DispatchKeySet TorchFramework::readable_keys(std::string_view text) {
  const DispatchKeySet keys = parse_dispatch_keys(text);
  if (const auto problem = why_unreadable(keys, device_type_of(keys))) throw Error(*problem);
  return keys;
}

const TorchFramework& pytorch() {
  if (connected == nullptr) connected = std::make_unique<Torch>().release();
  return *connected;
}

const Framework* torch_if_tensor(nb::handle object) {
  if (connected != nullptr) return connected->owns(object.ptr()) ? connected : nullptr;
  static const nb::handle name = interned("torch");
  const nb::object torch = if_imported(name);
  // A program that passes no tensor is spared the connection, and any fault in it.
  if (!torch || !nb::hasattr(torch, "Tensor")) return nullptr;
  const nb::object type = torch.attr("Tensor");
  if (PyType_Check(type.ptr()) == 0 || !nb::issubclass(object.type(), type)) return nullptr;
  return &pytorch();
}

}  // namespace kernary::python
