#include "runtime/python/interop/frameworks.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <cstring>

#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "cache/types/dtypes.h"
#include "runtime/backends/cpu/memory.h"

namespace kernary::python {
namespace {

struct BuiltInType {
  int number;
  DType dtype;
};

/// The other dtypes come from the package ml_dtypes, and are known by name.
constexpr auto built_in_types = std::to_array<BuiltInType>({{NPY_FLOAT32, DType::f32},
                                                            {NPY_FLOAT64, DType::f64},
                                                            {NPY_INT64, DType::i64},
                                                            {NPY_INT32, DType::i32},
                                                            {NPY_BOOL, DType::boolean},
                                                            {NPY_FLOAT16, DType::f16},
                                                            {NPY_UINT8, DType::u8},
                                                            {NPY_INT8, DType::i8},
                                                            {NPY_INT16, DType::i16},
                                                            {NPY_UINT16, DType::u16},
                                                            {NPY_UINT32, DType::u32},
                                                            {NPY_UINT64, DType::u64},
                                                            {NPY_COMPLEX64, DType::c64},
                                                            {NPY_COMPLEX128, DType::c128},
                                                            {NPY_LONGLONG, DType::i64},
                                                            {NPY_ULONGLONG, DType::u64}});

DType dtype_of(PyArrayObject* array) {
  if (!PyArray_ISNOTSWAPPED(array)) fail("its bytes are not in this machine's order");
  const auto* built_in =
      std::ranges::find(built_in_types, PyArray_TYPE(array), &BuiltInType::number);
  if (built_in != built_in_types.end()) return built_in->dtype;
  const nb::str name(nb::handle(reinterpret_cast<PyObject*>(PyArray_DESCR(array))));
  const auto* named = std::ranges::find(dtype_table, name.c_str(), &DTypeInfo::library_name);
  if (named == dtype_table.end()) fail("the dtype {} is not supported", name.c_str());
  return named->dtype;
}

/// Returns a new reference.
PyArray_Descr* descriptor_of(DType dtype) {
  const auto* built_in = std::ranges::find(built_in_types, dtype, &BuiltInType::dtype);
  if (built_in != built_in_types.end()) return PyArray_DescrFromType(built_in->number);
  const nb::object extension = nb::steal(PyImport_ImportModule("ml_dtypes"));
  if (!extension) {
    PyErr_Clear();
    fail("the result is {}, which NumPy lacks: `pip install ml_dtypes`", to_string(dtype));
  }
  const std::string name(info(dtype).library_name);
  return PyArray_DescrFromTypeObject(nb::object(extension.attr(name.c_str())).ptr());
}

/// An array keeps the handler that made it, and so owns and resizes its memory as any other.
PyObject* pool_handler() {
  constexpr auto take = [](void*, std::size_t bytes) { return cpu::block_pool().take(bytes); };
  constexpr auto take_zeros = [](void*, std::size_t count, std::size_t each) {
    void* data = cpu::block_pool().take(count * each);
    return data != nullptr ? std::memset(data, 0, count * each) : nullptr;
  };
  constexpr auto resize = [](void*, void* old, std::size_t bytes) {
    void* data = cpu::block_pool().take(bytes);
    if (data == nullptr || old == nullptr) return data;
    std::memcpy(data, old, std::min(bytes, cpu::BlockPool::size_of(old)));
    cpu::block_pool().give_back(old);
    return data;
  };
  constexpr auto give_back = [](void*, void* data, std::size_t) {
    if (data != nullptr) cpu::block_pool().give_back(data);
  };
  static PyDataMem_Handler handler{"kernary", 1, {nullptr, take, take_zeros, resize, give_back}};
  static PyObject* const capsule = PyCapsule_New(&handler, "mem_handler", nullptr);
  return capsule;
}

/// While it lives, this thread's new arrays come from the pool, unless the program has a handler.
class FromPool {
 public:
  FromPool() {
    const nb::object current = nb::steal(PyDataMem_GetHandler());
    if (current.ptr() != PyDataMem_DefaultHandler) return;
    previous_ = nb::steal(PyDataMem_SetHandler(pool_handler()));
  }
  FromPool(const FromPool&) = delete;
  FromPool& operator=(const FromPool&) = delete;
  ~FromPool() {
    if (previous_) Py_XDECREF(PyDataMem_SetHandler(previous_.ptr()));
  }

 private:
  nb::object previous_;
};

class Numpy final : public Framework {
 public:
  TensorView read(PyObject* tensor, bool /*is_written*/) const override {
    if (!PyArray_CheckExact(tensor)) interop_helper("check_array_subclass")(nb::handle(tensor));
    auto* array = reinterpret_cast<PyArrayObject*>(tensor);
    const DType dtype = dtype_of(array);
    const std::span sizes(PyArray_DIMS(array), PyArray_NDIM(array));
    const auto view = [&](const TensorOptions& options) {
      if (PyArray_ISWRITEABLE(array)) return TensorView(PyArray_DATA(array), dtype, sizes, options);
      return TensorView(static_cast<const void*>(PyArray_DATA(array)), dtype, sizes, options);
    };
    // NumPy leaves any stride on a dimension of size 1, and guards would miss on it.
    if (PyArray_IS_C_CONTIGUOUS(array)) return view(contiguous_);
    return view({.strides = strides_of(array, dtype, sizes)});
  }

  PyObject* allocate(const TensorMeta& meta, void*& data) const override {
    if (meta.device() != Device::cpu()) {
      fail("the result is on {}, where NumPy has no arrays; give the device as a torch.device",
           to_string(meta.device()));
    }
    std::array<npy_intp, max_rank> steps;
    const auto bytes = static_cast<npy_intp>(size_of(meta.dtype()));
    for (std::size_t dim = 0; dim < meta.rank(); ++dim) steps[dim] = meta.strides()[dim] * bytes;
    PyArray_Descr* descriptor = descriptor_of(meta.dtype());
    std::optional<FromPool> from_pool;
    if (cpu::block_pool().serves(meta.numel() * bytes)) from_pool.emplace();
    // A new result has no gaps, so the memory that NumPy allocates for its sizes holds it.
    PyObject* array = PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(meta.rank()),
                                           meta.sizes().data(), steps.data(), nullptr, 0, nullptr);
    if (array == nullptr) throw nb::python_error();
    data = PyArray_DATA(reinterpret_cast<PyArrayObject*>(array));
    return array;
  }

 private:
  static Strides strides_of(PyArrayObject* array, DType dtype, Ints sizes) {
    const auto bytes = static_cast<std::int64_t>(size_of(dtype));
    std::array<std::int64_t, max_rank> strides;
    const std::size_t rank = std::min(sizes.size(), max_rank);
    for (std::size_t dim = 0; dim < rank; ++dim) {
      const std::int64_t step = PyArray_STRIDES(array)[dim];
      if (step % bytes != 0 && sizes[dim] > 1) {
        fail("its stride of {} bytes is not a whole number of elements", step);
      }
      strides[dim] = step / bytes;
    }
    return std::span(strides).first(rank);
  }

  const TensorOptions contiguous_;
};

}  // namespace

const Framework& numpy() {
  static const Immortal<Numpy> instance;
  if (PyArray_API == nullptr && _import_array() < 0) throw nb::python_error();
  return instance.value;
}

const Framework* numpy_if_array(nb::handle object) {
  static const nb::handle name = interned("numpy");
  if (PyArray_API == nullptr && !if_imported(name)) return nullptr;
  const Framework& framework = numpy();
  return PyArray_Check(object.ptr()) ? &framework : nullptr;
}

bool is_numpy_scalar(nb::handle object) {
  return PyArray_API != nullptr && PyArray_IsScalar(object.ptr(), Generic);
}

}  // namespace kernary::python
