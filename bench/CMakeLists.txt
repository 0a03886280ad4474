find_package(benchmark REQUIRED)

sluice_add_program(matmul_bench SOURCES matmul_bench.cc LIBRARIES sluice::sluice benchmark::benchmark)
sluice_add_program(rnn_bench SOURCES rnn_bench.cc LIBRARIES sluice::sluice benchmark::benchmark)

if(SLUICE_BUILD_IO)
  sluice_add_program(models_bench SOURCES models_bench.cc
    LIBRARIES sluice::io absl::flags absl::flags_parse benchmark::benchmark)
endif()
sluice_add_program(growth_bench SOURCES growth_bench.cc LIBRARIES sluice::sluice)
if(SLUICE_BUILD_KERAS)
  sluice_add_program(interfaces_bench SOURCES interfaces_bench.cc LIBRARIES sluice::keras)
endif()
