// Python's view of the loops that read data: Arrow's columns, their distinct texts, and rows of delimited text.
#include <deque>

#include "binding.h"
#include "codes.h"
#include "numbering.h"
#include "runs.h"

namespace betahat {
namespace {

nb::list listed(const std::vector<TextKey>& keys, std::size_t first, bool bytes) {
  nb::list texts;
  for (std::size_t code = first; code < keys.size(); code++) {
    PyObject* text = (bytes ? PyBytes_FromStringAndSize : PyUnicode_FromStringAndSize)(keys[code].text.data(), keys[code].text.size());
    if (!text) throw nb::python_error();
    texts.append(nb::steal(text));
  }
  return texts;
}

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

  nb::list distinct() const { return listed(numbering.distinct, 0, bytes); }
};

// The distinct texts of many columns, with a copy of each. It is for one thread at a time.
struct Vocabulary {
  Numbering<TextKey> numbering;
  std::deque<std::string> copies;  // a deque leaves them where they are as it grows

  // A code for each row. Texts that are new get the next codes.
  void number(const Chunks& chunks, const Array<std::int32_t>& codes) {
    require(chunks.holds_text() && chunks.size() == Size(codes.size()));
    chunks.each_text(0, chunks.size(), [&](Size row, Size count, auto text_at) { numbering.number(count, text_at, codes.data() + row); });
    for (std::size_t code = copies.size(); code < numbering.distinct.size(); code++)
      numbering.distinct[code].text = copies.emplace_back(numbering.distinct[code].text);
  }

  nb::list words(std::size_t first) const { return listed(numbering.distinct, first, false); }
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

// Whether the first letter or digit of any cell in this line is a digit. Bytes beyond ASCII are letters.
bool has_number(const char* line, const char* end, char separator) {
  bool in_word = false;
  for (; line < end && *line != '\n'; line++) {
    const unsigned char byte = *line;
    if (*line == separator) in_word = false;
    else if (byte >= 0x80 || ('a' <= (byte | 0x20) && (byte | 0x20) <= 'z')) in_word = true;
    else if (!in_word && '0' <= byte && byte <= '9') return true;
  }
  return false;
}

void mark_numbers(const nb::bytes& text, char separator, const Array<const Size>& ends, const Array<bool>& marks) {
  const Size *edges = sized(ends, marks.size() + 1), size = text.size();
  const char* data = text.c_str();
  nb::gil_scoped_release unlocked;
  for (Size row = 0; row < Size(marks.size()); row++) {
    require(within(edges[row], size));
    marks.data()[row] = has_number(data + edges[row] + 1, data + size, separator);
  }
}

}  // namespace

void bind_reading(nb::module_& module) {
  module.def("scan_records", scan_records);
  module.def("mark_numbers", mark_numbers);
  nb::class_<Chunks>(module, "Chunks")
      .def("__init__", [](Chunks* self, nb::capsule stream) {
        void* pointer = PyCapsule_GetPointer(stream.ptr(), "arrow_array_stream");
        if (!pointer) throw nb::python_error();
        require(static_cast<ArrowStream*>(pointer)->release);
        new (self) Chunks(static_cast<ArrowStream*>(pointer));
      })
      .def("copy", [](const Chunks& chunks, Size first, const Array<double>& out) {
        copy_rows(float_runs(chunks, first, out.size()).data(), 0, out.size(), out.data());
      }, Unlocked())
      .def("extremes", [](const Chunks& chunks, Size first, Size count) {
        std::pair<double, double> ends;
        active->extremes(float_runs(chunks, first, count).data(), count, ends.first, ends.second);
        return ends;
      }, Unlocked());
  nb::class_<Texts>(module, "Texts")
      .def(nb::init<const Chunks&, Size, const Array<std::int32_t>&>(), nb::keep_alive<1, 2>(), Unlocked())
      .def("add", &Texts::add, Unlocked())
      .def("distinct", &Texts::distinct);
  nb::class_<Vocabulary>(module, "Vocabulary")
      .def(nb::init<>())
      .def("number", &Vocabulary::number, Unlocked())
      .def("words", &Vocabulary::words);
}

}  // namespace betahat
