find_package(benchmark REQUIRED)

sluice_add_program(matmul_bench SOURCES matmul_bench.cc LIBRARIES sluice::sluice benchmark::benchmark)
