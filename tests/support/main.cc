#define CATCH_CONFIG_RUNNER
#define CATCH_CONFIG_EXTERNAL_INTERFACES

#include "sluice/graph/graph.h"
#include "support/testing.h"

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
using Listener = Catch::EventListenerBase;
#else
using Listener = Catch::TestEventListenerBase;
#endif

namespace {

struct FreshGraph : Listener {
  using Listener::Listener;

  // A test case is entered anew for each of its sections and generated values.
  void sectionStarting(const Catch::SectionInfo& section) override {
    if (depth++ == 0) tf::reset_default_graph();
    Listener::sectionStarting(section);
  }
  void sectionEnded(const Catch::SectionStats& stats) override {
    --depth;
    Listener::sectionEnded(stats);
  }

  int depth = 0;
};

}  // namespace

CATCH_REGISTER_LISTENER(FreshGraph)

int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
