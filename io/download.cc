#include "sluice/io/download.h"

#include <absl/strings/escaping.h>
#include <curl/curl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <memory>
#include <utility>

#include "sluice/core/errors.h"
#include "sluice/core/logging.h"

namespace sluice::io {
namespace {

constexpr long kPatienceSeconds = 30;

struct Transfer {
  const std::string& url;
  size_t max_bytes;
  std::string body{};
  bool too_long = false;
  int64_t percent_shown = -1;
};

size_t receive(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  transfer.too_long = transfer.body.size() + size > transfer.max_bytes;
  if (transfer.too_long) return 0;
  transfer.body.append(data, size);
  return size;
}

int show_progress(void* context, curl_off_t total, curl_off_t done, curl_off_t, curl_off_t) {
  auto& transfer = *static_cast<Transfer*>(context);
  const int64_t percent = total > 0 ? 100 * done / total : 0;
  if (std::exchange(transfer.percent_shown, percent) != percent) {
    std::cerr << "\rDownloading " << transfer.url << ": " << percent << '%' << std::flush;
  }
  return 0;
}

}  // namespace

std::string download(const std::string& url, const DownloadOptions& options) {
  require(url.starts_with("http://") || url.starts_with("https://"), "can't download '", url,
          "': an address starts with http:// or https://");
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  require<errors::InternalError>(handle != nullptr, "libcurl failed to start");
  CURL* curl = handle.get();

  Transfer transfer{url, options.max_bytes};
  std::array<char, CURL_ERROR_SIZE> reason{};
  const bool announced = options.progress && logging::get_verbosity() <= logging::INFO;
  const bool animated = announced && isatty(STDERR_FILENO) != 0;
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, show_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, animated ? 0L : 1L);

  if (announced) std::cerr << "Downloading " << url << (animated ? "" : "\n") << std::flush;
  const CURLcode status = curl_easy_perform(curl);
  if (animated) std::cerr << '\n';

  require<errors::UnavailableError>(!transfer.too_long, "can't download ", url,
                                    ": it has more than the expected ", options.max_bytes,
                                    " bytes");
  require<errors::UnavailableError>(status == CURLE_OK, "can't download ", url, ": ",
                                    reason[0] != 0 ? reason.data() : curl_easy_strerror(status));
  return std::move(transfer.body);
}

std::string md5_of(std::string_view bytes) {
  std::string digest(16, '\0');
  const int succeeded =
      EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                 nullptr, EVP_md5(), nullptr);
  require<errors::UnavailableError>(succeeded == 1, "this system's OpenSSL doesn't offer MD5");
  return absl::BytesToHexString(digest);
}

}  // namespace sluice::io
