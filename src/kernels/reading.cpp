// Python's view of the loops that read data: Arrow's columns, their distinct texts, and rows of delimited text.
#include <nanobind/stl/tuple.h>

#include "binding.h"
#include "codes.h"
#include "numbering.h"
#include "runs.h"

namespace betahat {
namespace {

// The distinct texts in some rows of a column, which must outlive it.
struct Texts {
  Numbering<TextKey> numbering;
  bool bytes;

  Texts(const Chunks& chunks, Size first, const Array<std::int32_t>& codes) : bytes(chunks.holds_bytes()) {
    const Size last = first + codes.size();
    require((chunks.holds_text() || bytes) && 0 <= first && last <= chunks.size());
    chunks.each_text(first, last, [&](Size row, Size count, auto text_at) { numbering.number(count, text_at, codes.data() + row); });
  }

  // Takes in another's texts, and turns its codes into ours.
  void add(const Texts& other, const Array<std::int32_t>& codes) {
    const auto& keys = other.numbering.distinct;
    std::vector<std::int32_t> ours(keys.size());
    numbering.number(keys.size(), [&](Size code) { return keys[code]; }, ours.data());
    recode(codes.data(), codes.size(), {ours.data(), Size(ours.size())}, codes.data());
  }

  nb::list distinct() const {
    nb::list texts;
    for (const TextKey& key : numbering.distinct) {
      PyObject* text = (bytes ? PyBytes_FromStringAndSize : PyUnicode_FromStringAndSize)(key.text.data(), key.text.size());
      if (!text) throw nb::python_error();
      texts.append(nb::steal(text));
    }
    return texts;
  }
};

std::tuple<Size, bool, bool, bool> scan_records(const nb::bytes& text, char separator, const Array<Size>& ends,
                                                const Array<std::int32_t>& widths, const Array<std::uint8_t>& following) {
  Records found{ends.data(), sized(widths, ends.size()), sized(following, ends.size()), Size(ends.size())};
  const char* data = text.c_str();
  const Size size = text.size();
  nb::gil_scoped_release unlocked;
  active->scan_records(data, size, separator, found);
  return {found.count, found.regular, found.ascii, found.lone_returns};
}

}  // namespace

void bind_reading(nb::module_& module) {
  module.def("scan_records", scan_records);
  nb::class_<Chunks>(module, "Chunks")
      .def("__init__", [](Chunks* self, nb::capsule stream) {
        void* pointer = PyCapsule_GetPointer(stream.ptr(), "arrow_array_stream");
        if (!pointer) throw nb::python_error();
        require(static_cast<ArrowStream*>(pointer)->release);
        new (self) Chunks(static_cast<ArrowStream*>(pointer));
      })
      .def("copy", [](const Chunks& chunks, Size first, const Array<double>& out) {
        copy_rows(float_runs(chunks, first, out.size()).data(), 0, out.size(), out.data());
      }, Unlocked());
  nb::class_<Texts>(module, "Texts")
      .def(nb::init<const Chunks&, Size, const Array<std::int32_t>&>(), nb::keep_alive<1, 2>(), Unlocked())
      .def("add", &Texts::add, Unlocked())
      .def("distinct", &Texts::distinct);
}

}  // namespace betahat
