// NumPy's arrays of Python objects, or of texts of one width, read where they lie. The caller holds the GIL.
#pragma once
#include <cmath>

#include "binding.h"
#include "numbering.h"

namespace betahat {
namespace {

class ArrayCells {
 public:
  explicit ArrayCells(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_RECORDS_RO)) throw nb::python_error();
    if (view.ndim != 1) PyBuffer_Release(&view), require(false);
  }
  ArrayCells(const ArrayCells&) = delete;
  ~ArrayCells() { PyBuffer_Release(&view); }

  Size size() const { return view.shape[0]; }
  bool holds_objects() const { return std::string_view(view.format) == "O"; }
  std::string_view bytes(Size row) const {
    return {static_cast<const char*>(view.buf) + row * view.strides[0], std::size_t(view.itemsize)};
  }
  PyObject* object(Size row) const {
    __builtin_prefetch(address(std::min(row + 16, size() - 1)));
    return address(row) ? address(row) : Py_None;
  }

 private:
  Py_buffer view;

  PyObject* address(Size row) const {
    PyObject* found;
    std::memcpy(&found, bytes(row).data(), sizeof found);
    return found;
  }
};

// A text is known by its letters, and any other object by its address, which is the cell's own bytes.
struct CellKey {
  TextKey key;
  int letter_size;
  Size row;

  bool missing() const { return false; }
  std::uint64_t hash() const { return key.hash(); }
  bool operator==(const CellKey& other) const { return key == other.key && letter_size == other.letter_size; }
};

CellKey key_of_text(PyObject* text, Size row) {
  const std::size_t letters = PyUnicode_GetLength(text);  // which also lays out a text that is not yet
  const int letter_size = PyUnicode_KIND(text);
  return {TextKey({static_cast<const char*>(PyUnicode_DATA(text)), letters * letter_size}), letter_size, row};
}

// Numbers the cells in order of appearance, and returns the first row of each code.
std::vector<Size> number_cells(nb::handle array, const Array<std::int32_t>& codes) {
  const ArrayCells cells(array);
  Numbering<CellKey> numbering;
  numbering.number(cells.size(), [&, objects = cells.holds_objects()](Size row) {
    PyObject* cell = objects ? cells.object(row) : Py_None;
    return PyUnicode_CheckExact(cell) ? key_of_text(cell, row) : CellKey{TextKey(cells.bytes(row)), 0, row};
  }, sized(codes, cells.size()));
  std::vector<Size> rows;
  for (const CellKey& key : numbering.distinct) rows.push_back(key.row);
  return rows;
}

// Of texts and numbers, the same in every process.
std::uint64_t fingerprint_cells(nb::handle array) {
  const ArrayCells cells(array);
  std::uint64_t found = 0;
  for (Size row = 0, objects = cells.holds_objects(); row < cells.size(); row++) {
    PyObject* cell = objects ? cells.object(row) : nullptr;
    found = mix(found, !cell ? TextKey(cells.bytes(row)).hash() : PyUnicode_Check(cell) ? key_of_text(cell, row).hash() : nb::hash(cell));
  }
  return found;
}

// A float's NaN counts as None.
nb::set types_in(nb::handle array) {
  const ArrayCells cells(array);
  require(cells.holds_objects());
  nb::set types;
  PyTypeObject* latest = nullptr;
  for (Size row = 0; row < cells.size(); row++) {
    PyObject* cell = cells.object(row);
    PyTypeObject* type = Py_TYPE(PyFloat_CheckExact(cell) && std::isnan(PyFloat_AS_DOUBLE(cell)) ? Py_None : cell);
    if (type != latest) types.add(nb::borrow(reinterpret_cast<PyObject*>(latest = type)));
  }
  return types;
}

}  // namespace
}  // namespace betahat
