// A stand-in for the CUDA driver. Work on a stream is only queued, and runs when something waits
// for that stream, so a test sees both order and any hidden wait.
//
//   STAND_IN_DEVICES  compute capabilities, such as "90 86" (the default)
//   STAND_IN_VERSION  the driver's version, by default 13000
//   STAND_IN_FAIL     "FUNCTION STATUS" makes that function fail. Status 0 removes it.
//   STAND_IN_NO_POOLS  if set, the devices have no memory pools
//   STAND_IN_PARAMETERS  if a kernel has several parameters, the bytes of each, such as "8 4"
//
// It cannot run a real CUBIN, and tells the function that was given to standInOnCubinLaunch
// instead.
//
// Using a destroyed stream or graph aborts, since it may crash the real driver.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <utility>

#include "tests/cuda/stand_in/cubin.h"
#include "tests/cuda/stand_in/device.h"
#include "tests/cuda/stand_in/queue.h"

namespace stand_in {
namespace {

enum Status : std::uint16_t {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  no_device = 100,
  invalid_context = 201,
  no_binary_for_gpu = 209,
  invalid_handle = 400,
  not_found = 500,
  not_supported = 801,
  not_while_capturing = 900,
};

using Work = std::deque<std::function<void()>>;

struct Stream {
  Device* device;
  Work queued;
  bool is_capturing = false;
  Work captured;
  std::set<char*> allocated_in_capture;
  bool is_destroyed = false;
  std::size_t finished = 0;  ///< How much of its work has run.
};
struct Event {
  Stream* stream;
  std::size_t position;
  std::chrono::steady_clock::time_point time;
};
/// A chain of work. A node's handle is its place, from 1.
struct Graph {
  Work nodes;
  Event last_launch;
  bool is_destroyed = false;
};
struct Function;
struct KernelNode {
  Function* function;
  Dimensions blocks;
  Dimensions threads;
  unsigned shared_bytes;
  void** parameters;
  void** extra;
};
struct Module {
  Device* device;
  void* library;
  std::string cubin{};  ///< In place of `library`.
};
struct Function {
  Device* device;
  Entry entry;
  unsigned shared_allowed = 48 * 1024;
  // For a kernel of a real CUBIN.
  std::string name{};
  std::size_t cubin_hash = 0;
  KernelTable table{};
};

std::string setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : fallback;
}

struct State {
  std::mutex mutex;
  std::deque<Device> devices;
  std::deque<Stream> streams;  ///< Each device's default stream comes first.
  std::deque<Module> modules;
  std::deque<Function> functions;
  std::deque<Graph> graphs;
  std::deque<Event> events;
  int captures = 0;
  void (*on_cubin_launch)(const char* name, std::size_t cubin_hash, const Dimensions* geometry,
                          const char* parameters) = nullptr;
};
State& state() {
  static State& kept = *new State;
  return kept;
}
thread_local std::vector<Device*> contexts;
thread_local int capture_mode = 0;

Device* current() { return contexts.empty() ? nullptr : contexts.back(); }

/// Null unless the stream is of the current context.
Stream* own(Stream* stream) {
  const auto handle = std::bit_cast<std::uintptr_t>(stream);
  if (handle == 2) {
    thread_local std::map<Device*, Stream*> per_thread;
    Stream*& mine = per_thread[current()];
    if (mine == nullptr) mine = &state().streams.emplace_back(Stream{current()});
    return mine;
  }
  if (handle > 2) {
    if (stream->is_destroyed) std::abort();
    return stream->device == current() ? stream : nullptr;
  }
  for (Stream& each : state().streams) {
    if (each.device == current()) return &each;
  }
  return nullptr;
}

int enqueue(Stream* handle, std::function<void()> work) {
  Stream* stream = own(handle);
  if (stream == nullptr) return current() == nullptr ? invalid_context : invalid_handle;
  (stream->is_capturing ? stream->captured : stream->queued).push_back(std::move(work));
  return current()->fault();
}

/// Runs the stream's work up to a position in all that it has been given.
void run_until(Stream& stream, std::size_t position) {
  while (stream.finished < position) {
    const std::function<void()> work = std::move(stream.queued.front());
    stream.queued.pop_front();
    ++stream.finished;
    work();
  }
}

std::size_t end_of(const Stream& stream) { return stream.finished + stream.queued.size(); }

int drain(Stream* handle) {
  Stream* stream = own(handle);
  if (stream == nullptr) return current() == nullptr ? invalid_context : invalid_handle;
  if (stream->is_capturing) return not_while_capturing;
  run_until(*stream, end_of(*stream));
  return current()->fault();
}

/// The status for a call that needs a context, and that a capture forbids unless it is relaxed.
int may_set_up() {
  if (current() == nullptr) return invalid_context;
  return state().captures > 0 && capture_mode != 2 ? not_while_capturing : success;
}

template <class To, class From>
int give(To* result, const From& value) {
  *result = value;
  return success;
}

int init(unsigned /*flags*/) {
  std::istringstream levels(state().devices.empty() ? setting("STAND_IN_DEVICES", "90 86") : "");
  for (int level = 0; levels >> level;)
    state().streams.push_back({&state().devices.emplace_back(level)});
  return state().devices.empty() ? no_device : success;
}

int load_module(Module** module, const char* image) {
  if (const int status = may_set_up()) return status;
  if (is_cubin(image))
    return give(module,
                &state().modules.emplace_back(Module{current(), nullptr, copy_of_cubin(image)}));
  std::string target;
  std::string version;
  std::string hex;
  std::istringstream(image) >> target >> version >> version >> hex;
  const int level = std::stoi(target.substr(target.find('_') + 1));
  const int own_level = current()->level();
  if (level > own_level || (target.starts_with("sm_") && level / 10 != own_level / 10))
    return no_binary_for_gpu;
  std::string library;
  for (std::size_t i = 0; i < hex.size(); i += 2)
    library += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  // The descriptor stays open: dlopen would take a reused number for the library that it had
  // before.
  const int file = ::memfd_create("kernel", MFD_CLOEXEC);
  if (::write(file, library.data(), library.size()) < 0) return out_of_memory;
  void* loaded = ::dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  return loaded == nullptr ? invalid_value
                           : give(module, &state().modules.emplace_back(Module{current(), loaded}));
}

int get_function(Function** function, Module* module, const char* name) {
  if (!module->cubin.empty()) {
    const auto table = table_of(module->cubin, name);
    if (!table) return not_found;
    return give(function, &state().functions.emplace_back(
                              Function{.device = module->device,
                                       .entry = nullptr,
                                       .name = name,
                                       .cubin_hash = std::hash<std::string>()(module->cubin),
                                       .table = *table}));
  }
  auto* entry =
      reinterpret_cast<Entry>(::dlsym(module->library, (std::string("enter_") + name).c_str()));
  return entry == nullptr
             ? not_found
             : give(function, &state().functions.emplace_back(Function{module->device, entry}));
}

/// The real driver knows the parameters' sizes. Unless told them, this takes the most that one can
/// be.
std::vector<char> packed(void** parameters) {
  std::vector<char> bytes(4096);
  std::istringstream sizes(setting("STAND_IN_PARAMETERS", "4096"));
  for (std::size_t size = 0, offset = 0; sizes >> size; offset += size) {
    offset = (offset + size - 1) / size * size;
    std::memcpy(&bytes[offset], *parameters++, size);
  }
  return bytes;
}

int make_cubin_work(const KernelNode& node, std::function<void()>& work) {
  const Function& function = *node.function;
  if (function.table.required_threads != node.threads[0]) return invalid_value;
  std::string parameters;
  for (std::size_t i = 0; const unsigned bytes : function.table.parameter_bytes) {
    parameters += static_cast<char>(bytes);
    parameters.append(static_cast<const char*>(node.parameters[i++]), bytes)
        .append(8 - bytes, '\0');
  }
  work = [&function, parameters, geometry = std::array{node.blocks, node.threads}] {
    state().on_cubin_launch(function.name.c_str(), function.cubin_hash, geometry.data(),
                            parameters.c_str());
  };
  return success;
}

/// The work has a copy of the parameters.
int make_work(const KernelNode& node, std::function<void()>& work) {
  if (node.function->device != current()) return invalid_handle;
  const auto [x, y, z] = node.blocks;
  const unsigned threads = node.threads[0] * node.threads[1] * node.threads[2];
  if (x == 0 || y - 1 >= 65535 || z - 1 >= 65535 || threads - 1 >= 1024 ||
      node.shared_bytes > node.function->shared_allowed || node.extra != nullptr)
    return invalid_value;
  if (node.function->entry == nullptr) return make_cubin_work(node, work);
  work = [node, parameter = packed(node.parameters)]() mutable {
    node.function->device->run(node.function->entry, node.blocks, node.threads, parameter);
  };
  return success;
}

int launch(Function* function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
           unsigned depth, unsigned shared_bytes, Stream* stream, void** parameters, void** extra) {
  std::function<void()> work;
  const int status = make_work(
      {function, {x, y, z}, {width, height, depth}, shared_bytes, parameters, extra}, work);
  return status != success ? status : enqueue(stream, std::move(work));
}

Graph& live(Graph* graph) {
  if (graph->is_destroyed) std::abort();
  return *graph;
}

int destroy_graph(Graph* graph) { return give(&live(graph).is_destroyed, true); }

/// A node that does not follow the last one could run at any time, so here it runs first.
std::function<void()>& new_node(std::size_t* node, Graph* graph, const std::size_t* dependencies,
                                std::size_t count) {
  Work& nodes = live(graph).nodes;
  const bool is_chained = count == 1 && *dependencies == nodes.size();
  *node = nodes.size() + 1;
  return is_chained ? nodes.emplace_back() : nodes.emplace_front();
}

int add_kernel_node(std::size_t* node, Graph* graph, const std::size_t* dependencies,
                    std::size_t count, const KernelNode* kernel) {
  return make_work(*kernel, new_node(node, graph, dependencies, count));
}

std::function<void()> work_of(Graph* child) {
  return [nodes = live(child).nodes] {
    for (const auto& work : nodes) work();
  };
}

int add_child_node(std::size_t* node, Graph* graph, const std::size_t* dependencies,
                   std::size_t count, Graph* child) {
  return give(&new_node(node, graph, dependencies, count), work_of(child));
}

/// It waits for the graph's last launch on any stream. Later updates do not change it.
int launch_graph(Graph* graph, Stream* stream) {
  const int status = enqueue(stream, [launched = live(graph)] {
    const Event& last = launched.last_launch;
    if (last.stream != nullptr) run_until(*last.stream, last.position);
    for (const auto& work : launched.nodes) work();
  });
  if (status == success) graph->last_launch = {own(stream), end_of(*own(stream))};
  return status;
}

int record_event(Event* event, Stream* stream) {
  const int status = enqueue(stream, [event] { event->time = std::chrono::steady_clock::now(); });
  return status != success ? status : give(event, Event{own(stream), end_of(*own(stream))});
}

int allocate(char** block, std::size_t bytes, Device* pool, Stream* stream) {
  if (const int status = may_set_up()) return status;
  *block = Device::reserve(bytes);
  if (*block == nullptr) return out_of_memory;
  if (own(stream) != nullptr && own(stream)->is_capturing)
    own(stream)->allocated_in_capture.insert(*block);
  return enqueue(stream, [=, address = *block] { pool->make_live(address, bytes); });
}

int allocate_now(char** block, std::size_t bytes) {
  if (const int status = may_set_up()) return status;
  *block = Device::reserve(bytes);
  if (*block == nullptr) return out_of_memory;
  current()->make_live(*block, bytes);
  return success;
}

bool has_pools() { return setting("STAND_IN_NO_POOLS", "").empty(); }

int allocate_pinned(char** block, std::size_t bytes, unsigned /*flags*/) {
  *block = Device::reserve(bytes);
  for (Device& device : state().devices) device.make_live(*block, bytes);
  return may_set_up();
}

int copy_to_device(char* to, const char* from, std::size_t bytes, Stream* stream) {
  return enqueue(stream, [to, device = current(), staged = std::vector(from, from + bytes)] {
    if (device->check(to, staged.size())) std::memcpy(to, staged.data(), staged.size());
  });
}

int copy_from_device(char* to, const char* from, std::size_t bytes, Stream* stream) {
  return enqueue(stream, [=, device = current()] {
    if (device->check(from, bytes)) std::memcpy(to, from, bytes);
  });
}

int synchronize_context() {
  if (current() == nullptr) return invalid_context;
  for (Stream& stream : state().streams) {
    if (stream.device != current()) continue;
    if (stream.is_capturing) return not_while_capturing;
    run_until(stream, end_of(stream));
  }
  return current()->fault();
}

int begin_capture(Stream* stream, int /*mode*/) {
  ++state().captures;
  return give(&stream->is_capturing, true);
}

int end_capture(Stream* stream, Graph** graph) {
  --state().captures;
  stream->is_capturing = false;
  stream->allocated_in_capture.clear();
  return give(graph, &state().graphs.emplace_back(Graph{std::exchange(stream->captured, {})}));
}

struct Export {
  int version;
  void* address;
};

/// Wraps a function in the lock and the injected faults. Each lambda's type has its own statics.
template <class Tag, class... Parameters>
std::pair<const std::string, Export> exported(Tag /*tag*/, const char* name, int version,
                                              int (*function)(Parameters...)) {
  static const auto body = function;
  static const std::string prefix = std::string(name) + " ";
  int (*wrapper)(Parameters...) = [](Parameters... arguments) {
    const std::scoped_lock lock(state().mutex);
    const std::string fault = setting("STAND_IN_FAIL", "");
    return fault.starts_with(prefix) ? std::stoi(fault.substr(prefix.size())) : body(arguments...);
  };
  return {name, {version, reinterpret_cast<void*>(wrapper)}};
}
#define EXPORT(name, version, ...) exported([] {}, #name, version, +(__VA_ARGS__))

const std::map<std::string, Export>& exports() {
  static const std::map<std::string, Export> table = {
      EXPORT(cuInit, 2000, init),
      EXPORT(standInClearFaults, 0,
             [] {
               for (Device& device : state().devices) device.clear_fault();
               return 0;
             }),
      EXPORT(cuGetErrorString, 6000,
             [](int, const char** text) { return give(text, "a stand-in error"); }),
      EXPORT(cuDriverGetVersion, 2020,
             [](int* version) {
               return give(version, std::stoi(setting("STAND_IN_VERSION", "13000")));
             }),
      EXPORT(cuDeviceGetCount, 2000,
             [](int* count) { return give(count, static_cast<int>(state().devices.size())); }),
      EXPORT(cuDeviceGet, 2000, [](int* device, int index) { return give(device, index); }),
      EXPORT(cuDeviceGetName, 2000, [](char* name, int, int) { return give(name, 'S'); }),
      EXPORT(cuDeviceGetAttribute, 2000,
             [](int* value, int attribute, int device) {
               if (attribute == 115) return give(value, has_pools());
               const int level = state().devices.at(device).level();
               return give(value, attribute == 75 ? level / 10 : level % 10);
             }),
      EXPORT(
          cuDevicePrimaryCtxRetain, 7000,
          [](Device** context, int device) { return give(context, &state().devices.at(device)); }),
      EXPORT(cuCtxGetCurrent, 4000, [](Device** context) { return give(context, current()); }),
      EXPORT(cuCtxPushCurrent, 4000,
             [](Device* context) { return give(&contexts.emplace_back(), context); }),
      EXPORT(cuCtxPopCurrent, 4000,
             [](Device** context) {
               *context = current();
               contexts.pop_back();
               return 0;
             }),
      EXPORT(cuCtxSynchronize, 2000, synchronize_context),
      EXPORT(cuStreamCreate, 2000,
             [](Stream** stream, unsigned) {
               return give(stream, &state().streams.emplace_back(Stream{current()}));
             }),
      EXPORT(cuStreamDestroy, 4000,
             [](Stream* stream) { return give(&stream->is_destroyed, true); }),
      EXPORT(cuStreamGetId, 12000,
             [](Stream* stream, std::uint64_t* id) {
               return give(id, std::bit_cast<std::uint64_t>(own(stream)));
             }),
      EXPORT(cuEventCreate, 2000,
             [](Event** event, unsigned) { return give(event, &state().events.emplace_back()); }),
      EXPORT(cuEventRecord, 2000, record_event),
      EXPORT(cuEventSynchronize, 2000,
             [](Event* event) {
               run_until(*event->stream, event->position);
               return current()->fault();
             }),
      EXPORT(cuEventElapsedTime, 2000,
             [](float* milliseconds, Event* start, Event* end) {
               using Milliseconds = std::chrono::duration<float, std::milli>;
               return give(milliseconds, Milliseconds(end->time - start->time).count());
             }),
      EXPORT(cuStreamWaitEvent, 3020,
             [](Stream* stream, Event* event, unsigned) {
               return enqueue(stream, [at = *event] { run_until(*at.stream, at.position); });
             }),
      EXPORT(cuEventDestroy, 4000, [](Event*) { return 0; }),
      EXPORT(cuStreamSynchronize, 2000, drain),
      EXPORT(cuStreamIsCapturing, 10000,
             [](Stream* stream, int* status) {
               return give(status, own(stream) != nullptr && own(stream)->is_capturing);
             }),
      EXPORT(cuStreamBeginCapture, 10010, begin_capture),
      EXPORT(cuStreamEndCapture, 10000, end_capture),
      EXPORT(cuThreadExchangeStreamCaptureMode, 10010,
             [](int* mode) { return give(mode, std::exchange(capture_mode, *mode)); }),
      EXPORT(cuGraphCreate, 10000,
             [](Graph** graph, unsigned) { return give(graph, &state().graphs.emplace_back()); }),
      EXPORT(cuGraphAddKernelNode, 10000, add_kernel_node),
      EXPORT(cuGraphInstantiateWithFlags, 11040,
             [](Graph** executable, Graph* graph, std::uint64_t) {
               *executable = &state().graphs.emplace_back(live(graph));
               return may_set_up();
             }),
      EXPORT(cuGraphExecKernelNodeSetParams, 10010,
             [](Graph* executable, std::size_t node, const KernelNode* kernel) {
               return make_work(*kernel, live(executable).nodes.at(node - 1));
             }),
      EXPORT(cuGraphAddChildGraphNode, 10000, add_child_node),
      EXPORT(cuGraphExecChildGraphNodeSetParams, 11010,
             [](Graph* executable, std::size_t node, Graph* child) {
               return give(&live(executable).nodes.at(node - 1), work_of(child));
             }),
      EXPORT(cuGraphLaunch, 10000, launch_graph),
      EXPORT(cuGraphExecDestroy, 10000, destroy_graph),
      EXPORT(cuGraphDestroy, 10000, destroy_graph),
      EXPORT(cuModuleLoadData, 2000, load_module),
      EXPORT(cuModuleGetFunction, 2000, get_function),
      EXPORT(cuFuncSetAttribute, 9000,
             [](Function* function, int /*attribute*/, int bytes) {
               if (bytes > 227 * 1024) return int{invalid_value};
               function->shared_allowed = bytes;
               return 0;
             }),
      EXPORT(cuLaunchKernel, 4000, launch),
      EXPORT(cuMemPoolCreate, 11020,
             [](Device** pool, const int* properties) {
               if (!has_pools()) return int{not_supported};
               *pool = &state().devices.at(properties[3]);
               return may_set_up();
             }),
      EXPORT(cuMemPoolSetAttribute, 11020, [](Device*, int, void*) { return may_set_up(); }),
      EXPORT(cuMemAllocFromPoolAsync, 11020, allocate),
      EXPORT(cuMemFreeAsync, 11020,
             [](char* block, Stream* stream) {
               // A capture may free only what it has allocated.
               Stream* on = own(stream);
               if (on != nullptr && on->is_capturing && on->allocated_in_capture.erase(block) == 0)
                 std::abort();
               return enqueue(stream, [block, device = current()] { device->release(block); });
             }),
      EXPORT(cuMemAlloc, 3020, allocate_now),
      // It waits for nothing, which the real driver also allows itself.
      EXPORT(cuMemFree, 3020,
             [](char* block) {
               current()->release(block);
               return may_set_up();
             }),
      EXPORT(standInLiveBytes, 0,
             [](std::size_t* bytes) { return give(bytes, state().devices.front().live_bytes()); }),
      EXPORT(cuMemHostAlloc, 2020, allocate_pinned),
      EXPORT(cuMemcpyHtoDAsync, 3020, copy_to_device),
      EXPORT(cuMemcpyDtoHAsync, 3020, copy_from_device),
      EXPORT(cuMemcpyDtoDAsync, 3020, copy_from_device),
  };
  return table;
}

}  // namespace

int queue_on(void* stream, const std::function<void(Device&)>& work) {
  const std::scoped_lock lock(state().mutex);
  return enqueue(static_cast<Stream*>(stream), [work, device = current()] { work(*device); });
}

}  // namespace stand_in

extern "C" __attribute__((visibility("default"))) void standInOnCubinLaunch(
    decltype(stand_in::State::on_cubin_launch) function) {
  stand_in::state().on_cubin_launch = function;
}

/// As in the real driver, a function that is not there is a success with a null pointer.
extern "C" __attribute__((visibility("default"))) int cuGetProcAddress_v2(
    const char* name, void** address, int version, std::uint64_t /*flags*/, int* /*found*/) {
  const auto found = stand_in::exports().find(name);
  const bool is_there = found != stand_in::exports().end() && found->second.version == version &&
                        stand_in::setting("STAND_IN_FAIL", "") != std::string(name) + " 0";
  *address = is_there ? found->second.address : nullptr;
  return 0;
}
