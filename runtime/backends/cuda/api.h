#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

/// The part of the CUDA driver API that Kernary uses, declared here so that it builds without CUDA.
namespace kernary::cuda {

/// A context, module, function, stream, event, pool, graph or node.
using Handle = void*;

inline constexpr int attribute_major = 75;
inline constexpr int attribute_minor = 76;
inline constexpr int attribute_has_pools = 115;
inline constexpr int out_of_memory = 2;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_without_timing = 2;
inline constexpr int pool_release_threshold = 4;
inline constexpr int capture_relaxed = 2;
inline constexpr unsigned host_portable_and_mapped = 3;

/// CUmemPoolProps, for pinned memory on a device.
struct PoolProperties {
  int allocation_type = 1;
  int handle_types = 0;
  int location_type = 1;
  int device = 0;
  std::array<std::uint64_t, 9> reserved{};
};

/// CUDA_KERNEL_NODE_PARAMS, in its first version.
struct KernelNode {
  Handle function;
  std::array<unsigned, 3> blocks;
  std::array<unsigned, 3> threads;
  unsigned shared_bytes;
  void** parameters;
  void** extra = nullptr;
};

/// Null if the driver lacks the function. Loads the driver's library, and throws if there is none.
void* look_up(const char* name, int version);
/// Throws with the driver's words for a status, and the remedy if one is known.
[[noreturn]] void fail_with(std::string_view function, int status);
/// Stands for the status of a function that the driver lacks.
inline constexpr int missing_function = -1;

/// A driver function, at the version of its interface that this code was written for. A bare symbol
/// name would give the oldest.
template <class... Parameters>
class Function {
 public:
  Function(const char* name, int version)
      : name_(name), address_(reinterpret_cast<int (*)(Parameters...)>(look_up(name, version))) {}

  void operator()(Parameters... arguments) const {
    if (const int status = status_of(arguments...); status != 0) [[unlikely]] {
      fail_with(name_, status);
    }
  }
  /// For clean-ups, which have nobody to tell.
  bool unchecked(Parameters... arguments) const { return status_of(arguments...) == 0; }
  [[nodiscard]] int status_of(Parameters... arguments) const {
    return address_ != nullptr ? address_(arguments...) : missing_function;
  }

 private:
  const char* name_;
  int (*address_)(Parameters...);
};

struct Api {
  Function<unsigned> init{"cuInit", 2000};
  Function<int*> driver_version{"cuDriverGetVersion", 2020};
  Function<int*> device_count{"cuDeviceGetCount", 2000};
  Function<int*, int> get_device{"cuDeviceGet", 2000};
  Function<char*, int, int> device_name{"cuDeviceGetName", 2000};
  Function<int*, int, int> device_attribute{"cuDeviceGetAttribute", 2000};
  Function<Handle*, int> retain_primary_context{"cuDevicePrimaryCtxRetain", 7000};
  Function<Handle*> current_context{"cuCtxGetCurrent", 4000};
  Function<Handle> push_context{"cuCtxPushCurrent", 4000};
  Function<Handle*> pop_context{"cuCtxPopCurrent", 4000};
  Function<> synchronize_context{"cuCtxSynchronize", 2000};
  Function<Handle> synchronize_stream{"cuStreamSynchronize", 2000};
  Function<Handle*, unsigned> create_stream{"cuStreamCreate", 2000};
  Function<Handle> destroy_stream{"cuStreamDestroy", 4000};
  Function<Handle, std::uint64_t*> stream_id{"cuStreamGetId", 12000};
  Function<Handle*, unsigned> create_event{"cuEventCreate", 2000};
  Function<Handle, Handle> record_event{"cuEventRecord", 2000};
  Function<Handle, Handle, unsigned> wait_for_event{"cuStreamWaitEvent", 3020};
  Function<Handle> synchronize_event{"cuEventSynchronize", 2000};
  Function<float*, Handle, Handle> milliseconds_between{"cuEventElapsedTime", 2000};
  Function<Handle> destroy_event{"cuEventDestroy", 4000};
  Function<Handle, int*> capture_status{"cuStreamIsCapturing", 10000};
  Function<int*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode", 10010};
  Function<Handle*, const void*> load_module{"cuModuleLoadData", 2000};
  Function<Handle*, Handle, const char*> get_function{"cuModuleGetFunction", 2000};
  Function<Handle, int, int> set_function_attribute{"cuFuncSetAttribute", 9000};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
           void**, void**>
      launch{"cuLaunchKernel", 4000};
  Function<Handle*, unsigned> create_graph{"cuGraphCreate", 10000};
  Function<Handle*, Handle, const Handle*, std::size_t, const KernelNode*> add_kernel_node{
      "cuGraphAddKernelNode", 10000};
  Function<Handle*, Handle, std::uint64_t> instantiate_graph{"cuGraphInstantiateWithFlags", 11040};
  Function<Handle, Handle, const KernelNode*> update_kernel_node{"cuGraphExecKernelNodeSetParams",
                                                                 10010};
  Function<Handle, int> begin_capture{"cuStreamBeginCapture", 10010};
  Function<Handle, Handle*> end_capture{"cuStreamEndCapture", 10000};
  Function<Handle*, Handle, const Handle*, std::size_t, Handle> add_child_node{
      "cuGraphAddChildGraphNode", 10000};
  Function<Handle, Handle, Handle> update_child_node{"cuGraphExecChildGraphNodeSetParams", 11010};
  Function<Handle, Handle> launch_graph{"cuGraphLaunch", 10000};
  Function<Handle> destroy_executable{"cuGraphExecDestroy", 10000};
  Function<Handle> destroy_graph{"cuGraphDestroy", 10000};
  Function<Handle*, const PoolProperties*> create_pool{"cuMemPoolCreate", 11020};
  Function<Handle, int, void*> set_pool_attribute{"cuMemPoolSetAttribute", 11020};
  Function<void**, std::size_t, Handle, Handle> allocate_async{"cuMemAllocFromPoolAsync", 11020};
  Function<void*, Handle> free_async{"cuMemFreeAsync", 11020};
  Function<void**, std::size_t> allocate{"cuMemAlloc", 3020};
  Function<void*> free{"cuMemFree", 3020};
  Function<void**, std::size_t, unsigned> allocate_pinned{"cuMemHostAlloc", 2020};
  Function<void*, const void*, std::size_t, Handle> copy_to_device{"cuMemcpyHtoDAsync", 3020};
  Function<void*, const void*, std::size_t, Handle> copy_to_host{"cuMemcpyDtoHAsync", 3020};
};

/// Starts the driver on first use. Throws with the cause and the remedy if CUDA cannot be used.
const Api& api();

/// True in a fork of a process that had started the driver, where no driver call is safe.
bool is_forked();

/// "13.0" for 13000.
std::string version_text(int version);

}  // namespace kernary::cuda
