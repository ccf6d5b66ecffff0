// `kernary.Op` is a type of Python's own interface, because only such a type can be called with no
// tuple or dict being made of the arguments.

#include "runtime/python/module/op_type.h"

#include <structmember.h>

#include "cache/base/text.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/values.h"
#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::python {
namespace {

struct OpObject {
  PyObject base;
  vectorcallfunc call;
  Callable* callable;
};

PyTypeObject* op_type = nullptr;

Callable& own(PyObject* self) { return *reinterpret_cast<OpObject*>(self)->callable; }

template <class Work>
PyObject* or_python_error(Work work) {
  try {
    return work().release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    set_python_error(error);
  }
  return nullptr;
}

PyObject* call_op(PyObject* self, PyObject* const* values, std::size_t count, PyObject* names) {
  const Passed passed{values, count & ~PY_VECTORCALL_ARGUMENTS_OFFSET, names};
  return or_python_error([&] { return own(self).call(passed); });
}

PyObject* ready_op(PyObject* self, PyObject* const* values, std::size_t count, PyObject* names) {
  return or_python_error([&] { return nb::bool_(own(self).is_ready({values, count, names})); });
}

PyObject* explain_op(PyObject* self, PyObject* const* values, std::size_t count, PyObject* names) {
  return or_python_error([&] { return to_python(own(self).explain({values, count, names})); });
}

PyObject* name_of(PyObject* self, void* /*closure*/) {
  return text_of(own(self).name()).release().ptr();
}

PyObject* repr_of(PyObject* self) {
  return PyUnicode_FromFormat("<kernary.Op %s>", own(self).name().c_str());
}

void destroy(PyObject* self) {
  std::default_delete<Callable>()(&own(self));
  PyObject_Free(self);
  Py_DECREF(op_type);
}

template <class Function>
void* erased(Function* function) {
  return reinterpret_cast<void*>(function);
}

PyMethodDef method(const char* name, vectorcallfunc function, const char* summary) {
  return {name, std::bit_cast<PyCFunction>(function), METH_FASTCALL | METH_KEYWORDS, summary};
}

}  // namespace

nb::object make_op(Op op) {
  auto callable = std::make_unique<Callable>(std::move(op));
  auto* object = reinterpret_cast<OpObject*>(PyType_GenericAlloc(op_type, 0));
  if (object == nullptr) throw nb::python_error();
  object->call = call_op;
  object->callable = callable.release();
  return nb::steal(&object->base);
}

Callable& callable_of(nb::handle op) {
  if (Py_TYPE(op.ptr()) != op_type) fail("an op must come from Cache.op");
  return own(op.ptr());
}

void define_op(nb::module_& module) {
  static std::array methods = {
      method("ready", ready_op,
             "Whether the call can run with no wait. Under `background`, a no starts the build."),
      method("explain", explain_op, "Looks the call up. Compiles, loads and runs nothing."),
      PyMethodDef{}};
  static std::array properties = {PyGetSetDef{"name", name_of}, PyGetSetDef{}};
  static std::array members = {
      PyMemberDef{"__vectorcalloffset__", T_PYSSIZET, offsetof(OpObject, call), READONLY},
      PyMemberDef{}};
  std::string summary = "A named kernel, from `Cache.op`. Call it with the op's arguments.";
  auto slots = std::to_array<PyType_Slot>({{Py_tp_call, erased(PyVectorcall_Call)},
                                           {Py_tp_dealloc, erased(destroy)},
                                           {Py_tp_repr, erased(repr_of)},
                                           {Py_tp_doc, summary.data()},
                                           {Py_tp_methods, methods.data()},
                                           {Py_tp_getset, properties.data()},
                                           {Py_tp_members, members.data()},
                                           {}});
  PyType_Spec spec{
      "kernary.Op", sizeof(OpObject), 0,
      Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
      slots.data()};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw nb::python_error();
  op_type = reinterpret_cast<PyTypeObject*>(type);
  module.attr("Op") = nb::handle(type);
}

}  // namespace kernary::python
