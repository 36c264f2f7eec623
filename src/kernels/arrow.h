// A column in Arrow's memory, read where it lies. Polars and PyArrow hand one over without a copy,
// through the structures that Arrow's C stream interface prescribes.
#pragma once
#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "kernels.h"

namespace betahat {

struct ArrowSchema {
  const char *format, *name, *metadata;
  Size flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  Size length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowStream {
  int (*get_schema)(ArrowStream*, ArrowSchema*);
  int (*get_next)(ArrowStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowStream*);
  void (*release)(ArrowStream*);
  void* private_data;
};

class Chunks {
 public:
  std::string format;  // "g" is float64; "u", "U" and "vu" are text; "z", "Z" and "vz" are bytes

  explicit Chunks(ArrowStream* stream) {
    ArrowSchema schema;
    if (stream->get_schema(stream, &schema)) throw std::runtime_error("an Arrow column has no type");
    format = schema.format, schema.release(&schema);
    for (ArrowArray array; !stream->get_next(stream, &array);) {
      if (!array.release) return;
      arrays.push_back(array), starts.push_back(size() + array.length);
    }
    release();
    throw std::runtime_error("an Arrow column could not be read");
  }
  Chunks(const Chunks&) = delete;
  ~Chunks() { release(); }

  Size size() const { return starts.back(); }
  bool holds_text() const { return format == "u" || format == "U" || format == "vu"; }
  bool holds_bytes() const { return format == "z" || format == "Z" || format == "vz"; }

  // The runs of float64 rows [first, last), which they number from zero.
  std::vector<Run> runs(Size first, Size last) const {
    std::vector<Run> found;
    each_part(first, last, [&](const ArrowArray& array, Size skipped, Size row, Size count) {
      found.push_back({row, row + count, static_cast<const char*>(array.buffers[1]) + 8 * skipped, 8, validity(array), skipped});
    });
    return found;
  }

  // Calls visit(row, count, text_at) for each stretch of rows [first, last). A missing text has no data.
  template <class Visit>
  void each_text(Size first, Size last, Visit visit) const {
    each_part(first, last, [&](const ArrowArray& array, Size skipped, Size row, Size count) {
      auto unless_missing = [&, valid = validity(array)](auto text_at) {
        visit(row, count, [=](Size r) {
          r += skipped;
          return valid && !(valid[r / 8] >> r % 8 & 1) ? std::string_view() : text_at(r);
        });
      };
      if (format[0] == 'v') unless_missing(viewed(array));
      else if (format == "u" || format == "z") unless_missing(delimited<std::int32_t>(array));
      else unless_missing(delimited<std::int64_t>(array));
    });
  }

 private:
  std::vector<ArrowArray> arrays;
  std::vector<Size> starts{0};

  void release() {
    for (ArrowArray& array : arrays) array.release(&array);
  }

  static const std::uint8_t* validity(const ArrowArray& array) {
    return array.null_count ? static_cast<const std::uint8_t*>(array.buffers[0]) : nullptr;
  }

  template <class Visit>
  void each_part(Size first, Size last, Visit visit) const {
    Size a = std::upper_bound(starts.begin(), starts.end(), first) - starts.begin() - 1;
    for (Size row = first; row < last; row = starts[++a])
      if (Size count = std::min(last, starts[a + 1]) - row) visit(arrays[a], arrays[a].offset + row - starts[a], row - first, count);
  }

  // Texts end to end, with the offset of each.
  template <class Offset>
  struct delimited {
    const char *offsets, *data;
    explicit delimited(const ArrowArray& array)
        : offsets(static_cast<const char*>(array.buffers[1])), data(array.buffers[2] ? static_cast<const char*>(array.buffers[2]) : "") {}
    std::string_view operator()(Size r) const {
      Offset ends[2];
      std::memcpy(ends, offsets + sizeof(Offset) * r, sizeof ends);
      return {data + ends[0], std::size_t(ends[1] - ends[0])};
    }
  };

  // Sixteen bytes a row: the length, and then up to twelve bytes of text, or else its prefix, buffer and offset.
  struct viewed {
    const void** buffers;
    explicit viewed(const ArrowArray& array) : buffers(array.buffers) {}
    std::string_view operator()(Size r) const {
      const char* view = static_cast<const char*>(buffers[1]) + 16 * r;
      __builtin_prefetch(view + 1024);
      std::int32_t fields[4];
      std::memcpy(fields, view, 16);
      return {fields[0] <= 12 ? view + 4 : static_cast<const char*>(buffers[2 + fields[2]]) + fields[3], std::size_t(fields[0])};
    }
  };
};

}  // namespace betahat
