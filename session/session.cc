#include "sluice/session/session.h"

#include <absl/container/inlined_vector.h>

#include <cstdlib>
#include <string_view>

#include "sluice/core/cpu.h"
#include "sluice/core/errors.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/op_def.h"
#include "sluice/session/plan_drawing.h"
#include "sluice/session/runtime/blame.h"
#include "sluice/session/runtime/function.h"
#include "sluice/session/runtime/profiler.h"

namespace sluice {
namespace {

constexpr size_t kMostSignatures = 256;
constexpr int kMostThreads = 1024;

using Outputs = absl::InlinedVector<Output, 16>;

PlanOptions plan_options(const ConfigProto& config, Counters& counters) {
  const int threads = config.intra_op_parallelism_threads;
  require(threads >= 0 && threads <= kMostThreads, "the number of threads must be from 0 to ",
          kMostThreads, ", not ", threads);
  const char* rewrites = std::getenv("SLUICE_REWRITES");
  const bool is_switched_off = rewrites != nullptr && std::string_view(rewrites) == "0";
  return {.device = {threads > 0 ? threads : available_cores(), &counters},
          .rewrites = config.rewrites && !config.check_nans && !is_switched_off,
          .check_nans = config.check_nans};
}

// `value` as `tensor` can take it. `what` says what is being done, for errors.
Array fit(const Array& value, const Output& tensor, const char* what) {
  const TensorInfo& wanted = tensor.info();
  try {
    require(value.has_value(), "there is no value");
    require(wanted.shape.is_compatible_with(value.shape()), "the value has shape ", value.shape());
    return wanted.dtype.is_valid() ? value.convert(wanted.dtype) : value;
  } catch (errors::OpError& error) {
    error.add_context(cat("can't ", what, " '", tensor.tensor().name(), "', ", wanted.dtype,
                          wanted.shape, tensor.node->made_at(), ": "));
    throw;
  }
}

// What a session keeps for one combination of fetches and feeds.
struct Signature {
  // The fetches, then the feeds.
  Outputs key;
  size_t num_fetches;
  std::vector<int> used_feeds;
  std::vector<Array*> variables;
  Function function;
  // Its plans are bounded by their own cache.
  static constexpr size_t bytes = 0;
};

}  // namespace

class Session::Engine {
 public:
  Engine(Graph graph, const ConfigProto& config)
      : graph(std::move(graph)),
        time_limit_(config.operation_timeout_in_ms),
        runtime_(plan_options(config, counters)) {}

  void run(std::span<const Fetch> fetches, std::span<const Feed> feeds, std::span<Array> results,
           Profiler* profiler = nullptr,
           std::vector<std::shared_ptr<const Plan>>* plans_used = nullptr) {
    const FlushDenormals flush;
    const std::shared_ptr<const Signature> signature = find_signature(fetches, feeds);
    const Program& program = signature->function.program();

    absl::InlinedVector<Array*, 64> arguments;
    std::vector<std::unique_ptr<Array>> converted;
    for (int position : signature->used_feeds) {
      const Array& value = feeds[position].value;
      const Output& tensor = signature->key[fetches.size() + position];
      if (value.dtype() == tensor.info().dtype && value.has_value() &&
          tensor.info().shape.is_compatible_with(value.shape())) {
        arguments.push_back(const_cast<Array*>(&value));  // Plans write only to variables.
      } else {
        arguments.push_back(
            converted.emplace_back(std::make_unique<Array>(fit(value, tensor, "feed"))).get());
      }
    }
    arguments.insert(arguments.end(), signature->variables.begin(), signature->variables.end());

    RunState state;
    state.profiler = profiler;
    if (time_limit_.count() > 0) state.deadline = std::chrono::steady_clock::now() + time_limit_;
    std::unique_lock<std::shared_mutex> writing;
    std::shared_lock<std::shared_mutex> reading;
    if (!program.updates.empty()) {
      writing = variables().lock_for_writing();
    } else if (!signature->variables.empty()) {
      reading = variables().lock_for_reading();
    }
    size_t num_values = program.results.size();
    signature->function.run(arguments, results.first(num_values), state, plans_used);

    // The values came first; move each to its place among the operations.
    for (size_t i = fetches.size(); i > num_values; --i) {
      const bool is_operation = signature->key[i - 1].index == Fetch::kOperation;
      results[i - 1] = is_operation ? Array() : std::move(results[--num_values]);
    }
  }

  Node& variable_named(const std::string& name) const {
    Node& node = graph.get_operation_by_name(name).node();
    require(node.def != nullptr && node.def->has(kVariableHandle), "'", name,
            "' is not a variable");
    return node;
  }

  void require_own(const Node& node) const {
    if (node.graph == &graph.state()) return;
    fail("'", node.name, "'", node.made_at(), " belongs to another graph than this session's");
  }

  VariableStore& variables() { return runtime_.variables; }
  int threads() const { return runtime_.options.device.threads; }

  const Graph graph;

  Counters counters;

 private:
  Output resolve(const Fetch& fetch, bool may_be_operation) const {
    if (fetch.node != nullptr) {
      require_own(*fetch.node);
      if (!may_be_operation && fetch.index == Fetch::kOperation) {
        fail("can't feed the operation '", fetch.node->name, "'; feed one of its tensors");
      }
      return {fetch.node, fetch.index};
    }
    if (may_be_operation && fetch.name.find(':') == std::string::npos) {
      return {&graph.get_operation_by_name(fetch.name).node(), Fetch::kOperation};
    }
    return Output::of(graph.get_tensor_by_name(fetch.name));
  }

  std::shared_ptr<const Signature> find_signature(std::span<const Fetch> fetches,
                                                  std::span<const Feed> feeds) {
    Outputs key;
    for (const Fetch& fetch : fetches) key.push_back(resolve(fetch, true));
    for (const Feed& feed : feeds) key.push_back(resolve(feed.tensor, false));
    uint64_t hash = 0;
    for (const Output& output : key) hash = mix_hash(hash, output.node->id);
    const auto matches = [&](const Signature& known) {
      return known.num_fetches == fetches.size() && known.key == key;
    };
    return signatures_.find_or_make(hash, matches, [&] {
      const std::span<const Output> all = key;
      CompiledRun run = compile_run(all.first(fetches.size()), all.last(feeds.size()));
      std::vector<Array*> slots;
      for (const Program::Parameter& parameter : run.program.parameters) {
        if (parameter.variable != nullptr) slots.push_back(&variables().slot(*parameter.variable));
      }
      return std::shared_ptr<const Signature>(
          new Signature{key, fetches.size(), std::move(run.used_feeds), std::move(slots),
                        Function(std::move(run.program), runtime_)});
    });
  }

  std::chrono::milliseconds time_limit_;

  Runtime runtime_;
  BoundedCache<Signature> signatures_{kMostSignatures};
};

Session::Session(const ConfigProto& config) : Session(get_default_graph(), config) {}

Session::Session(const Graph& graph, const ConfigProto& config)
    : engine_(std::make_unique<Engine>(graph, config)) {}

Session::~Session() = default;

Session::Engine& Session::engine() const {
  require<errors::FailedPreconditionError>(engine_ != nullptr, "the session is closed");
  return *engine_;
}

void Session::run_into(std::span<const Fetch> fetches, std::span<const Feed> feeds,
                       std::span<Array> results) {
  require(results.size() == fetches.size(), "there must be one result for each fetch");
  try {
    engine().run(fetches, feeds, results);
  } catch (...) {
    rethrow_blaming(nullptr);
  }
}

void Session::load(const Variable& variable, const Array& value) {
  engine().require_own(variable.node());
  write_state({.variables = {{variable.node().name, value.copy()}}, .counters = {}});
}

void Session::read_state(const std::function<void(const SessionState&)>& reader) const {
  const auto lock = engine().variables().lock_for_reading();
  reader({engine().variables().values(), engine().counters.values()});
}

void Session::write_state(SessionState state) {
  std::vector<std::pair<Array*, Array>> changes;
  for (auto& [name, value] : state.variables) {
    Node& variable = engine().variable_named(name);
    changes.emplace_back(&engine().variables().slot(variable),
                         fit(std::exchange(value, {}), {&variable, 0}, "set"));
  }
  const auto lock = engine().variables().lock_for_writing();
  for (auto& [slot, value] : changes) *slot = std::move(value);
  for (const auto& [name, position] : state.counters) engine().counters[name] = position;
}

std::vector<KernelTime> Session::profile(const std::vector<Fetch>& fetches, const FeedDict& feeds) {
  std::vector<Array> results(fetches.size());
  Profiler profiler;
  engine().run(fetches, feeds, results, &profiler);
  return profiler.times();
}

std::string Session::plan_as_graphviz(const std::vector<Fetch>& fetches, const FeedDict& feeds) {
  std::vector<Array> results(fetches.size());
  std::vector<std::shared_ptr<const Plan>> stages;
  engine().run(fetches, feeds, results, nullptr, &stages);
  return draw_plans(stages);
}

Graph Session::graph() const { return engine().graph; }

int Session::threads() const { return engine().threads(); }

void Session::close() { engine_.reset(); }

}  // namespace sluice
