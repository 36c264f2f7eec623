// Where the rows of delimited text end, and how many cells each has. Each kind of byte becomes a string of
// bits, and a running XOR of the quotation marks shows what lies inside quotes (Langdale and Lemire,
// "Parsing gigabytes of JSON per second", 2019).
#pragma once
#include "doubled.h"

namespace betahat {
namespace {

// Which of 64 bytes are `wanted`.
INLINE std::uint64_t places_of(char wanted, const char* bytes) {
  std::uint64_t bits = 0;
#if defined(__AVX2__)
  UNROLLED for (int i = 0; i < 64; i += 32)
    bits |= std::uint64_t(std::uint32_t(_mm256_movemask_epi8(_mm256_cmpeq_epi8(at<__m256i>(bytes + i), _mm256_set1_epi8(wanted))))) << i;
#else
  typedef char Bytes __attribute__((vector_size(16)));
  typedef std::uint64_t Pair __attribute__((vector_size(16)));
  UNROLLED for (int i = 0; i < 64; i += 16) {  // each byte keeps a bit of its own, and a product adds them up
    const Pair same = Pair(at<Bytes>(bytes + i) == wanted) & 0x8040201008040201u;
    UNROLLED for (int half = 0; half < 2; half++) bits |= same[half] * 0x0101010101010101u >> 56 << (i + 8 * half);
  }
#endif
  return bits;
}

// A row ends at a line feed or a lone carriage return outside quotes.
void scan_records(const char* text, Size size, char separator, Records& found) {
  std::uint64_t open = 0, edge_before = 0, misplaced = 0, lone = 0;
  Size rows = 0, marks_before = 0, marks_at_end = 0;
  Mask all_bytes = {};
  char tail[64] = {};
  for (Size start = 0; start < size; start += 64) {
    const char* bytes = size - start < 64 ? static_cast<char*>(std::memcpy(tail, text + start, size - start)) : text + start;
    std::uint64_t marks = places_of(separator, bytes), ends = places_of('\n', bytes);
    const std::uint64_t quotes = places_of('"', bytes), returns = places_of('\r', bytes), edges = marks | ends | quotes | returns;
    if (quotes | returns | open) {
      const char next = start + 64 < size ? text[start + 64] : 0;
      const std::uint64_t edge_next = next == separator || next == '\n' || next == '"' || next == '\r';
      std::uint64_t inside = quotes;
      UNROLLED for (int shift = 1; shift < 64; shift *= 2) inside ^= inside << shift;
      inside ^= open, open = 0 - (inside >> 63);
      misplaced |= quotes & ~((inside & (edges << 1 | edge_before)) | (~inside & (edges >> 1 | edge_next << 63)));
      const std::uint64_t bare = returns & ~(ends >> 1 | std::uint64_t(next == '\n') << 63) & ~inside;
      marks &= ~inside, ends = (ends & ~inside) | bare, lone |= bare;
    }
    edge_before = edges >> 63;
    UNROLLED for (int i = 0; i < 64; i += 8 * LANES) all_bytes |= at<Mask>(bytes + i);
    for (; ends; ends &= ends - 1, rows++) {
      const Size so_far = marks_before + __builtin_popcountll(marks & (ends - 1) & ~ends);
      if (const Size end = start + __builtin_ctzll(ends); rows < found.room) {
        found.ends[rows] = end, found.widths[rows] = std::int32_t(so_far - marks_at_end + 1);
        found.following[rows] = end + 1 < size ? text[end + 1] : 0;
      }
      marks_at_end = so_far;
    }
    marks_before += __builtin_popcountll(marks);
  }
  found.count = rows, found.regular = !misplaced, found.lone_returns = lone, found.ascii = true;
  for (int l = 0; l < LANES; l++) found.ascii &= !(all_bytes[l] & 0x8080808080808080u);
}

}  // namespace
}  // namespace betahat
