#include <absl/strings/ascii.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "sluice/graph/collections.h"
#include "sluice/io/summary/summary.h"
#include "sluice/io/summary/values.h"
#include "sluice/ops/op_support.h"
#include "sluice/proto/events.pb.h"

namespace sluice::summary {
namespace {

// Summaries run seldom, so their kernels simply work on arrays.
using Summarize = std::string (*)(const std::vector<Array>& inputs, const Attrs& attrs);

OpDef summary_op(std::string name, std::vector<Arg> inputs, void (*check)(const Inference&),
                 Summarize summarize) {
  const auto infer = [check](Inference& c) {
    check(c);
    c.output(string, {});
  };
  const auto bind = [summarize](const Binding& b) {
    std::vector<std::pair<DType, Shape>> types(b.num_inputs());
    for (int i = 0; i < b.num_inputs(); ++i) types[i] = {b.dtype(i), b.shape(i)};
    return Kernel{[summarize, types, attrs = b.attrs()](const KernelArgs& args) {
      std::vector<Array> arrays(types.size());
      for (int i = 0; i < std::ssize(types); ++i) {
        arrays[i] = Array::wrap(types[i].first, types[i].second, args.in(i));
      }
      *args.out<std::string_view>() = args.run.keep(summarize(arrays, attrs));
    }};
  };
  return {.name = std::move(name),
          .inputs = std::move(inputs),
          .traits = kChecksValues,
          .infer = infer,
          .gradient = no_gradient,
          .bind = bind};
}

void check_scalars(const Inference& c) {
  require(c.shape(0).is_compatible_with(c.shape(1)), "the value should have the shape of its tag, ",
          c.shape(0), ", but has the shape ", c.shape(1), "; take its mean, or make a histogram");
}

std::string summarize_scalars(const std::vector<Array>& inputs, const Attrs& /*attrs*/) {
  const Array values = inputs[1].astype(float64);
  std::string summary;
  for (int64_t i = 0; i < values.size(); ++i) {
    summary +=
        detail::encode_scalar(inputs[0].data<std::string_view>()[i], values.data<double>()[i]);
  }
  return summary;
}

void check_one_tag(const Inference& c) {
  require(c.shape(0).is_compatible_with({}), "the tag should be a scalar, not of shape ",
          c.shape(0));
}

std::string summarize_histogram(const std::vector<Array>& inputs, const Attrs& /*attrs*/) {
  return detail::encode_histogram(inputs[0].item<std::string>(), inputs[1]);
}

void check_images(const Inference& c) {
  check_one_tag(c);
  const Shape& shape = c.shape(1);
  const auto has_channels = [&](int64_t n) {
    return shape.is_compatible_with({None, None, None, n});
  };
  require(has_channels(1) || has_channels(3) || has_channels(4),
          "images should have the shape [count,height,width,1 or 3 or 4], not ", shape);
  require(c.attr<int64_t>("max_images", 3) > 0, "max_outputs should be positive");
}

std::string summarize_images(const std::vector<Array>& inputs, const Attrs& attrs) {
  const auto most = attrs.get<int64_t>("max_images", 3);
  const std::string tag = inputs[0].item<std::string>() + "/image";
  std::string summary;
  for (int64_t i = 0; i < std::min(most, inputs[1].shape()[0]); ++i) {
    summary += detail::encode_image(most > 1 ? cat(tag, '/', i) : tag, inputs[1][i]);
  }
  return summary;
}

std::string merge_summaries(const std::vector<Array>& inputs, const Attrs& /*attrs*/) {
  std::string merged;
  std::set<std::string> tags;
  for (const Array& input : inputs) {
    for (const std::string& bytes : input.to_vector<std::string>()) {
      proto::Summary summary;
      require(summary.ParseFromString(bytes), "an input is not a summary");
      for (const auto& value : summary.value()) {
        require(tags.insert(value.tag()).second, "two summaries have the tag '", value.tag(), "'");
      }
      merged += bytes;
    }
  }
  return merged;
}

// A tag is also a node's name, which allows few characters.
std::string clean_tag(std::string name) {
  const auto is_refused = [](char c) {
    return !absl::ascii_isalnum(c) && std::string_view("-/_.").find(c) == std::string_view::npos;
  };
  std::ranges::replace_if(name, is_refused, '_');
  return name.erase(0, name.find_first_not_of('/'));
}

Tensor add_summary(const std::string& type, const std::string& name, const Input& tensor,
                   const std::vector<std::string>& collections, Attrs attrs = {}) {
  register_ops();
  const OpScope scope(clean_tag(name), type, {tensor});
  const std::string tag = scope.node_name();
  Tensor summary = apply_op(type, {tag, tensor}, std::move(attrs), scope.name());
  for (const std::string& key : collections) add_to_collection(key, summary);
  return summary;
}

}  // namespace

void register_ops() {
  static std::once_flag once;
  std::call_once(once, [] {
    const Arg tag{.name = "tag", .allowed = string};
    const Arg values{"values", "T", kNumbers};
    register_op(summary_op("ScalarSummary", {{.name = "tags", .allowed = string}, values},
                           check_scalars, summarize_scalars));
    register_op(summary_op("HistogramSummary", {tag, values}, check_one_tag, summarize_histogram));
    register_op(summary_op("ImageSummary", {tag, {"tensor", "T", kFloats | uint8}}, check_images,
                           summarize_images));
    register_op(summary_op(
        "MergeSummary", {{.name = "inputs", .allowed = string, .count_attr = "N"}},
        [](const Inference&) {}, merge_summaries));
  });
}

Tensor scalar(const std::string& name, const Input& tensor, const SummaryOptions& options) {
  return add_summary("ScalarSummary", name, tensor, options.collections);
}

Tensor histogram(const std::string& name, const Input& values, const SummaryOptions& options) {
  return add_summary("HistogramSummary", name, values, options.collections);
}

Tensor image(const std::string& name, const Input& tensor, const ImageOptions& options) {
  return add_summary("ImageSummary", name, tensor, options.collections,
                     {{"max_images", options.max_outputs}});
}

Tensor merge(const std::vector<Tensor>& inputs, const std::string& name, CallSite /*site*/) {
  require(!inputs.empty(), "there are no summaries to merge");
  register_ops();
  const std::vector<Input> summaries(inputs.begin(), inputs.end());
  const OpScope scope(clean_tag(name), "Merge", summaries);
  return apply_op("MergeSummary", summaries);
}

Tensor merge_all(const MergeAllOptions& options, CallSite /*site*/) {
  const std::vector<Tensor> summaries = get_collection(options.key, options.scope);
  return summaries.empty() ? Tensor() : merge(summaries);
}

}  // namespace sluice::summary
