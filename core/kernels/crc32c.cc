#include "sluice/core/kernels/crc32c.h"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace sluice::kernels {
namespace {

constexpr size_t kWord = sizeof(uint64_t);

// Remainders are polynomials, with the constant term in the highest bit.
constexpr uint32_t times_x(uint32_t remainder) {
  constexpr uint32_t kReflectedPolynomial = 0x82f63b78;
  return (remainder >> 1) ^ ((remainder & 1) * kReflectedPolynomial);
}

uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = times_x(b)) product ^= (a >> 31) * b;
  return product;
}

// kTables[n][b] is what the byte b adds to the remainder once n more bytes have followed it.
constexpr auto kTables = [] {
  std::array<std::array<uint32_t, 256>, kWord> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) remainder = times_x(remainder);
      table[byte] = remainder;
    }
  }
  return tables;
}();

uint64_t load_word(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, kWord);
  return word;
}

uint32_t add_words_by_table(uint32_t remainder, std::string_view words) {
  for (size_t at = 0; at < words.size(); at += kWord) {
    const uint64_t word = load_word(&words[at]) ^ remainder;
    remainder = 0;
    for (size_t i = 0; i < kWord; ++i) remainder ^= kTables[kWord - 1 - i][(word >> 8 * i) & 0xff];
  }
  return remainder;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] uint32_t add_words_by_instruction(uint64_t remainder,
                                                            std::string_view words) {
  for (size_t at = 0; at < words.size(); at += kWord) {
    remainder = _mm_crc32_u64(remainder, load_word(&words[at]));
  }
  return static_cast<uint32_t>(remainder);
}
#endif

uint32_t add_words(uint32_t remainder, std::string_view words) {
#ifdef __x86_64__
  // A short text goes by the tables anyway, so that they are in use, and tested, on every machine.
  if (words.size() >= 64 && __builtin_cpu_supports("sse4.2")) {
    return add_words_by_instruction(remainder, words);
  }
#endif
  return add_words_by_table(remainder, words);
}

}  // namespace

uint32_t crc32c(std::string_view bytes, uint32_t before) {
  const size_t whole = bytes.size() / kWord * kWord;
  uint32_t remainder = add_words(~before, bytes.substr(0, whole));
  for (const unsigned char byte : bytes.substr(whole)) {
    remainder = (remainder >> 8) ^ kTables[0][(remainder ^ byte) & 0xff];
  }
  return ~remainder;
}

uint32_t join_crc32c(uint32_t first, uint32_t second, uint64_t second_size) {
  // Each byte that follows multiplies the first remainder by x^8.
  uint32_t power = 1U << (31 - 8);
  for (; second_size != 0; second_size /= 2, power = multiply(power, power)) {
    if (second_size % 2 != 0) first = multiply(first, power);
  }
  return first ^ second;
}

}  // namespace sluice::kernels
