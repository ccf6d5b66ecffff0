// Hands the adapter what kernary.torch asks for.

#include "runtime/python/module/accelerate.h"

#include <nanobind/stl/string.h>

#include <map>

#include "runtime/api/op_access.h"
#include "runtime/jit/engine.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/cache.h"
#include "runtime/python/module/values.h"
#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::python {
namespace {

Route::Parameter parameter_of(nb::handle parameter) {
  using enum Route::Parameter::Passing;
  using enum Route::Parameter::Role;
  static const std::map<std::string, Route::Parameter::Passing> passings = {
      {"positional", positional},
      {"named", named},
      {"ignored", ignored},
      {"must_be_off", must_be_off}};
  static const std::map<std::string, Route::Parameter::Role> roles = {
      {"plain", plain}, {"number", number},     {"operand_number", operand_number},
      {"mask", mask},   {"zero_dim", zero_dim}, {"step_counts", step_counts}};
  const auto text = [&](const char* name) { return nb::cast<std::string>(parameter.attr(name)); };
  return {passings.at(text("passing")), roles.at(text("role")), text("name")};
}

Route::Rules rules_of(nb::handle rules) {
  const auto flag = [&](const char* name) { return nb::cast<bool>(rules.attr(name)); };
  const auto out_dtype = nb::cast<std::string>(rules.attr("out_dtype"));
  return {.one_dtype = flag("one_dtype"),
          .floats_only = flag("floats_only"),
          .no_bools = flag("no_bools"),
          .contiguous_input = flag("contiguous_input"),
          .contiguous_result = flag("contiguous_result"),
          .fails_on_integers = flag("fails_on_integers"),
          .has_correction = flag("has_correction"),
          .out_dtype = out_dtype.empty() ? std::nullopt : std::optional(parse_dtype(out_dtype))};
}

Route route_of(nb::handle route, const std::shared_ptr<Engine>& engine) {
  const auto text = [&](const char* name) { return nb::cast<std::string>(route.attr(name)); };
  std::vector<Route::Parameter> parameters;
  for (const nb::handle each : nb::list(route.attr("parameters"))) {
    parameters.push_back(parameter_of(each));
  }
  return {.name = text("name"),
          .overload = text("overload"),
          .op = OpAccess::make(engine, engine->op(text("op"))),
          .parameters = std::move(parameters),
          .rules = rules_of(route.attr("rules")),
          .self_is_out = nb::cast<bool>(route.attr("self_is_out"))};
}

void take_over(const PythonCache& cache, const nb::list& routes, bool has_cuda) {
  Takeover takeover{{}, pytorch().executor(), has_cuda, cache.on_miss, cache.fallbacks};
  for (const nb::handle route : routes) takeover.routes.push_back(route_of(route, cache.engine));
  torch_adapter()->take_over(std::move(takeover));
}

}  // namespace

void define_accelerate(nb::module_& module) {
  module.def("load_adapter", [](nb::handle path) { load_adapter(path_of(path, "path")); });
  module.def("has_adapter", [] { return torch_adapter() != nullptr; });
  module.def("take_over", take_over);
  module.def("restore", [] { torch_adapter()->restore(); });
}

}  // namespace kernary::python
