#include "sluice/graph/formats/messages.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <climits>

#include "sluice/core/errors.h"
#include "sluice/core/files.h"

namespace sluice::formats {
namespace {

using google::protobuf::TextFormat;

constexpr size_t kMaxMessageBytes = INT_MAX;
// The same as the binary parser's.
constexpr int kMaxNesting = 100;

// Keeps the parser's first complaint, which it would otherwise log.
class FirstError : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view complaint) override {
#else
  void AddError(int line, int column, const std::string& complaint) override {
#endif
    if (text.empty()) text = cat("line ", line + 1, ", column ", column + 1, ": ", complaint);
  }

  std::string text;
};

// Gives what is wrong with the text, or nothing.
std::string parse_text(std::string_view text, Message& message) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  FirstError error;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  if (parser.ParseFromString(std::string(text), &message)) return {};
  return error.text.empty() ? "the text can't be parsed" : error.text;
}

bool looks_like_text(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, 4096), [](unsigned char byte) {
    return byte < '\t' || (byte > '\r' && byte < ' ');
  });
}

}  // namespace

bool fits_in_file(const Message& message) { return message.ByteSizeLong() <= kMaxMessageBytes; }

std::string to_binary(const Message& message) {
  require<errors::ResourceExhaustedError>(
      fits_in_file(message),
      "A graph file holds at most 2 GB. Keep large values in variables, or feed them");
  return message.SerializeAsString();
}

std::string to_text(const Message& message) {
  TextFormat::Printer printer;
  printer.SetHideUnknownFields(true);
  std::string text;
  require<errors::InternalError>(printer.PrintToString(message, &text),
                                 "the message can't be printed");
  return text;
}

bool parse_binary(std::string_view bytes, Message& message) {
  return bytes.size() <= kMaxMessageBytes &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

void parse_either(std::string_view bytes, Message& message, std::string_view source,
                  std::string_view kind, const std::function<bool()>& is_plausible) {
  if (parse_binary(bytes, message) && is_plausible()) return;
  std::string cause = "it is damaged, or a file of another kind";
  if (bytes.empty()) {
    cause = "it is empty";
  } else if (bytes.starts_with("version https://git-lfs")) {
    cause = "it is a Git LFS pointer, which `git lfs pull` replaces with the real file";
  } else if (bytes.starts_with('<')) {
    cause = "it is a web page";
  } else if (bytes.size() <= kMaxMessageBytes && looks_like_text(bytes)) {
    const std::string complaint = parse_text(bytes, message);
    if (complaint.empty() && is_plausible()) return;
    if (!complaint.empty()) cause = complaint;
  }
  fail<errors::DataLossError>(source, " is not a ", kind, ": ", cause);
}

std::string read_message_file(const std::string& path) {
  const InputFile file(path);
  require<errors::ResourceExhaustedError>(file.size() <= kMaxMessageBytes, "'", path, "' has ",
                                          file.size(),
                                          " bytes, and a graph file holds at most 2 GB");
  return file.read(0, file.size());
}

}  // namespace sluice::formats
