# Every rank runs the same test cases. All are on this host, and use no network but its loopback.

include(${PROJECT_SOURCE_DIR}/cmake/dependencies/mpi.cmake)

sluice_add_program(distributed_test SOURCES failures_test.cc training_test.cc
  LIBRARIES sluice_testing sluice::mpi)
if(SLUICE_BUILD_KERAS)
  target_sources(distributed_test PRIVATE keras_test.cc)
  target_link_libraries(distributed_test PRIVATE sluice::keras)
endif()

set(environment
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1
  OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
  # Open MPI keeps memory until the process ends.
  ASAN_OPTIONS=detect_leaks=0)

# Runs the test cases that `filter` picks. With a further argument, the job must fail and say that.
function(sluice_add_job name ranks transport filter)
  set(command ${MPIEXEC_EXECUTABLE} -n ${ranks} --oversubscribe --bind-to none
    --mca btl self,${transport} $<TARGET_FILE:distributed_test> --order decl ${filter})
  if(ARGN)
    list(PREPEND command sh -c "\"$@\" 2>&1 || echo The job failed" sh)
  endif()
  add_test(NAME distributed_${name} COMMAND ${command})
  set_tests_properties(distributed_${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 60)
  if(ARGN)
    set_tests_properties(distributed_${name} PROPERTIES
      PASS_REGULAR_EXPRESSION "${ARGN}.*The job failed")
  endif()
endfunction()

sluice_add_job(1_rank 1 vader [together])
sluice_add_job(2_ranks 2 vader [together])
sluice_add_job(3_ranks_tcp 3 tcp [together])
sluice_add_job(4_ranks 4 vader [together])

sluice_add_job(other_shape 2 vader [other_shape]
  "rank 0 is broadcasting the variable 'w' float32.3.*rank 1 is .* 'w' float32.4")
sluice_add_job(other_op 2 vader [other_op] "the ranks disagree.*rank 1 is averaging")
sluice_add_job(early_exit 2 vader [early_exit] "rank 1 is ending its program")
sluice_add_job(stall 2 vader [stall] "rank 0 has waited 0.2 s")
sluice_add_job(failed_run 2 vader [failed_run] "a run failed while rank 1 was averaging")
sluice_add_job(death 2 vader [death] "rank 1 .* exited on signal 9")
sluice_add_job(resume 2 vader [resume])
set_tests_properties(distributed_death PROPERTIES FIXTURES_SETUP dead_job)
set_tests_properties(distributed_resume PROPERTIES FIXTURES_REQUIRED dead_job)
