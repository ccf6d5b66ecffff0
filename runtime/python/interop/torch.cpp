// PyTorch's tensors.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "cache/base/text.h"
#include "cache/types/key_rules.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/interop/libtorch.h"
#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::python {
namespace {

DeviceType device_type_of(DispatchKeySet keys) {
  if (keys.has("CUDA")) return DeviceType::cuda;
  return keys.has("Meta") ? DeviceType::meta : DeviceType::cpu;
}

Adapter* loaded_adapter = nullptr;

/// Makes faulting in a large block several times cheaper. NumPy does this for its own arrays.
void advise_huge_pages(void* data, std::size_t bytes) {
  constexpr std::size_t least_bytes = std::size_t{4} << 20;
  static const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  if (bytes < least_bytes) return;
  const std::size_t skipped = -std::bit_cast<std::uintptr_t>(data) % page;
  ::madvise(static_cast<char*>(data) + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
}

class Torch final : public Framework {
 public:
  [[nodiscard]] bool owns(PyObject* object) const {
    return PyObject_TypeCheck(object, torch_.tensor_type) != 0;
  }

  TensorView read(PyObject* object, bool is_written) const override {
    const Libtorch::Tensor* tensor = torch_.tensor_in(object);
    const Keys keys = keys_of(object);
    if (Py_TYPE(object) != torch_.tensor_type && Py_TYPE(object) != torch_.parameter_type) {
      interop_helper("check_tensor_subclass")(nb::handle(object));
    }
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
    return TensorView(data, dtype_of(object), shape,
                      {.strides = std::span(strides, rank),
                       .device = {keys.device, static_cast<std::int16_t>(index)},
                       .keys = keys.ours,
                       .requires_grad = torch_.requires_grad(tensor->implementation)});
  }

  PyObject* allocate(const TensorMeta& meta, void*& data) const override {
    const Owner made = empty(meta);
    if (!made) {
      // The exception that PyTorch programs catch.
      const nb::object error = nb::module_::import_("torch").attr("OutOfMemoryError");
      return PyErr_Format(error.ptr(), "cannot allocate %s", to_string(meta).c_str());
    }
    const bool is_on_cpu = meta.device().type == DeviceType::cpu;
    if (is_on_cpu) speed_up_if_large(made.get(), meta.numel() * size_of(meta.dtype()));
    nb::object tensor = nb::steal(torch_.wrap(made.get()));
    if (!tensor) return nullptr;
    // Only the CPU's allocation goes past modes and transforms.
    if ((!is_on_cpu && !is_plain(tensor.ptr())) ||
        torch_.get_mutable_data(torch_.tensor_in(tensor.ptr()), &data) != 0) {
      fail(
          "a PyTorch mode or torch.func transform made the result a tensor with no memory of its "
          "own. Register the op with kernary.torch.custom_op, and call that.");
    }
    return tensor.release().ptr();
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

  void require_unobserved(bool writes) const override {
    if (!torch_.may_have_observers()) return;
    const nb::object problem = interop_helper("why_observed")(writes);
    if (!problem.is_none()) throw Error(nb::str(problem).c_str());
  }

  [[nodiscard]] bool has_other_default_dtype() const override {
    return torch_.default_dtype() != torch_.dtypes[static_cast<std::size_t>(DType::f32)];
  }

  [[nodiscard]] ProfilerEvent start_event(std::string_view op) const override {
    void* event = nullptr;
    if (torch_.is_profiling != nullptr && torch_.is_profiling()) {
      torch_.start_event(event_name(op).c_str(), nullptr, nullptr, 0, &event);
    }
    return {event, torch_.end_event};
  }

  [[nodiscard]] const Executor* executor() const override { return &executor_; }

 private:
  using Owner = std::unique_ptr<Libtorch::Tensor, decltype(Libtorch::destroy)>;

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

  bool is_plain(PyObject* tensor) const {
    try {
      keys_of(tensor);
    } catch (const Error&) {
      return false;
    }
    return Py_TYPE(tensor) == torch_.tensor_type;
  }

  /// Null if there is not enough memory.
  [[nodiscard]] Owner empty(const TensorMeta& meta) const {
    const Device device = meta.device();
    Libtorch::Tensor* made = nullptr;
    const Libtorch::Status status =
        torch_.empty_strided(std::ssize(meta.sizes()), meta.sizes().data(), meta.strides().data(),
                             torch_.dtypes[static_cast<std::size_t>(meta.dtype())],
                             torch_.devices[static_cast<std::size_t>(device.type)],
                             device.type == DeviceType::cuda ? device.index : -1, &made);
    return {status == 0 ? made : nullptr, torch_.destroy};
  }

  /// PyTorch's C interface can wrap the pool's memory, but only in a tensor that cannot be resized.
  /// So the pool is used only through the adapter, if the user has built that.
  void speed_up_if_large(const Libtorch::Tensor* fresh, std::size_t bytes) const {
    if (!cpu::block_pool().serves(bytes)) return;
    if (!std::exchange(has_sought_adapter_, true)) interop_helper("load_adapter_if_built")();
    if (loaded_adapter != nullptr) return loaded_adapter->move_to_pool(fresh);
    void* data = nullptr;
    if (torch_.get_mutable_data(fresh, &data) == 0) advise_huge_pages(data, bytes);
  }

  [[nodiscard]] std::shared_ptr<void> allocate_workspace(std::size_t bytes, Device device) const {
    const TensorMeta meta(DType::u8, {static_cast<std::int64_t>(bytes)}, {.device = device});
    const std::shared_ptr<Libtorch::Tensor> made = empty(meta);
    void* data = nullptr;
    if (!made || torch_.get_mutable_data(made.get(), &data) != 0 || data == nullptr) {
      fail(ErrorCode::out_of_memory, "PyTorch cannot allocate a workspace of {}", to_string(meta));
    }
    return {made, data};
  }

  [[nodiscard]] Stream current_stream(Device device) const {
    if (device.type != DeviceType::cuda) return Stream(device);
    void* handle = nullptr;
    if (torch_.current_cuda_stream == nullptr ||
        torch_.current_cuda_stream(device.index, &handle) != 0) {
      fail(ErrorCode::device, "PyTorch has no current stream on {}", to_string(device));
    }
    return CudaStream::wrap(handle, device.index);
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
      fail(ErrorCode::internal, "PyTorch's threads could not run the kernel");
    }
  }

  Libtorch torch_;
  nb::dict forward_ad_ = nb::module_::import_("torch.autograd.forward_ad").attr("__dict__");
  Executor executor_{.parallel_for = std::bind_front(&Torch::run_on_threads, this),
                     .stream = std::bind_front(&Torch::current_stream, this),
                     .allocator = std::bind_front(&Torch::allocate_workspace, this)};
  mutable std::vector<Keys> known_keys_;
  mutable bool has_sought_adapter_ = false;
};

/// Never destroyed: threads outlive statics.
const Torch* connected = nullptr;

}  // namespace

DispatchKeySet readable_keys(std::string_view text) {
  const DispatchKeySet keys = parse_dispatch_keys(text);
  if (const auto problem = why_unreadable(keys, device_type_of(keys))) throw Error(*problem);
  return keys;
}

void* take_from_pool(std::size_t bytes) {
  return cpu::block_pool().serves(bytes) ? cpu::block_pool().take(bytes) : nullptr;
}

void return_to_pool(void* block) { cpu::block_pool().give_back(block); }

Adapter* torch_adapter() { return loaded_adapter; }

void load_adapter(const std::filesystem::path& path) {
  if (loaded_adapter != nullptr) return;
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? ::dlsym(library, "kernary_torch_adapter") : nullptr;
  if (entry == nullptr) {
    fail(ErrorCode::load,
         "cannot load the adapter: {}. Delete it, and run `python -m kernary.torch build`.",
         ::dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
  }
  loaded_adapter = reinterpret_cast<decltype(&kernary_torch_adapter)>(entry)();
}

const Framework& pytorch() {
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
