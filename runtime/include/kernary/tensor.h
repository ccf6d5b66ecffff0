#pragma once

#include <kernary/export.h>
#include <kernary/tensor_meta.h>

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace kernary {

class Tensor;
namespace c_api {
class ConvertedArguments;
}  // namespace c_api

/// A tensor in memory that someone else owns. One made from a const pointer cannot be an output.
class KERNARY_API TensorView : public TensorMeta {
 public:
  /// `data` is the address of the first element, and needs no alignment.
  template <class Element>
  TensorView(Element* data, Ints sizes, const TensorOptions& options = {})
      : TensorView(data, std::is_const_v<Element>, dtype_of<Element>(), sizes, options) {}

  /// For a dtype that C++ lacks, or that is known only at run time.
  template <class Bytes>
  TensorView(Bytes* data, std::same_as<DType> auto dtype, Ints sizes,
             const TensorOptions& options = {})
      : TensorView(data, std::is_const_v<Bytes>, dtype, sizes, options) {}
  template <class Bytes>
  TensorView(Bytes* data, const TensorMeta& meta)
      : TensorMeta(meta),
        data_(const_cast<std::remove_const_t<Bytes>*>(data)),  // NOLINT(*-const-cast)
        read_only_(std::is_const_v<Bytes>) {}

  /// A view of a temporary result would outlive its memory.
  TensorView(Tensor&&) = delete;  // NOLINT(google-explicit-constructor)
  TensorView& operator=(Tensor&&) = delete;

  [[nodiscard]] void* data() const { return data_; }
  /// Throws if `Element` is not of the tensor's dtype.
  template <class Element>
  [[nodiscard]] Element* data() const {
    require_dtype(dtype_of<Element>());
    return static_cast<Element*>(data_);
  }
  [[nodiscard]] bool read_only() const { return read_only_; }

 private:
  friend struct ViewMaker;
  friend class c_api::ConvertedArguments;

  // The metadata is made in place, because a copy of it costs as much as a hit.
  TensorView(const void* data, bool read_only, DType dtype, Ints sizes,
             const TensorOptions& options)
      : TensorMeta(dtype, sizes, options),
        data_(const_cast<void*>(data)),  // NOLINT(*-const-cast)
        read_only_(read_only) {}

  void require_dtype(DType wanted) const;

  void* data_;
  bool read_only_;
};

/// A tensor that keeps its memory alive. Copies share that memory.
class Tensor : public TensorView {
 public:
  Tensor(const TensorView& view, std::shared_ptr<void> owner)
      : TensorView(view), owner_(std::move(owner)) {}

 private:
  std::shared_ptr<void> owner_;
};

}  // namespace kernary
