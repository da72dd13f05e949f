#include "text/byte_alphabet.hpp"

namespace finetune {

ByteAlphabet::ByteAlphabet() {
  int stand_in = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
    const int character = visible ? byte : stand_in++;
    if (character < 0x80) {
      spellings_[byte] = {static_cast<char>(character)};
    } else {
      spellings_[byte] = {static_cast<char>(0xc0 | character >> 6),
                          static_cast<char>(0x80 | (character & 0x3f))};
    }
    byte_of_spelling_[spellings_[byte]] = static_cast<char>(byte);
  }
}

std::string ByteAlphabet::bytes_of(const std::string& spelling) const {
  std::string bytes;
  for (std::size_t at = 0; at < spelling.size();) {
    const std::size_t length = static_cast<unsigned char>(spelling[at]) < 0x80 ? 1 : 2;
    const auto found = byte_of_spelling_.find(spelling.substr(at, length));
    if (found == byte_of_spelling_.end()) return spelling;
    bytes += found->second;
    at += length;
  }
  return bytes;
}

}  // namespace finetune
