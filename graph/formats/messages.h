#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <string>
#include <string_view>

// Protobuf messages as the bytes of a file. For the library's own use.
namespace sluice::formats {

using Message = google::protobuf::Message;

/// Whether `message` is within protobuf's limit of 2 GB.
bool fits_in_file(const Message& message);
/// Throws `ResourceExhaustedError` unless it fits.
std::string to_binary(const Message& message);
std::string to_text(const Message& message);

bool parse_binary(std::string_view bytes, Message& message);

/// Parses the binary form or the text form, or throws `DataLossError` saying that `source` is not a
/// `kind`. Most bytes parse as some message, so `is_plausible` then looks at what came out.
void parse_either(std::string_view bytes, Message& message, std::string_view source,
                  std::string_view kind, const std::function<bool()>& is_plausible);

/// Reads a file, unless it is too large to be a message.
std::string read_message_file(const std::string& path);

}  // namespace sluice::formats
