#include "sluice/graph/op_def.h"

namespace sluice {

// Each family's file defines its function. Listing them here, not in static constructors, is what
// lets a static link work without special flags.
void add_apply_ops(OpTable& table);
void add_candidate_sampler_ops(OpTable& table);
void add_scatter_ops(OpTable& table);
void add_activation_ops(OpTable& table);
void add_arithmetic_ops(OpTable& table);
void add_conversion_ops(OpTable& table);
void add_function_ops(OpTable& table);
void add_logic_ops(OpTable& table);
void add_basic_ops(OpTable& table);
void add_branch_ops(OpTable& table);
void add_loop_ops(OpTable& table);
void add_container_ops(OpTable& table);
void add_convolution_ops(OpTable& table);
void add_pooling_ops(OpTable& table);
void add_matmul_ops(OpTable& table);
void add_reduction_ops(OpTable& table);
void add_scan_ops(OpTable& table);
void add_segment_sum_ops(OpTable& table);
void add_ranking_ops(OpTable& table);
void add_softmax_ops(OpTable& table);
void add_random_ops(OpTable& table);
void add_batch_norm_ops(OpTable& table);
void add_channel_step_ops(OpTable& table);
void add_lrn_ops(OpTable& table);
void add_variable_ops(OpTable& table);
void add_block_ops(OpTable& table);
void add_concat_ops(OpTable& table);
void add_dataset_ops(OpTable& table);
void add_image_ops(OpTable& table);
void add_creation_ops(OpTable& table);
void add_gather_ops(OpTable& table);
void add_pad_ops(OpTable& table);
void add_reorder_ops(OpTable& table);
void add_selection_ops(OpTable& table);
void add_sparse_ops(OpTable& table);
void add_diagonal_ops(OpTable& table);
void add_shape_ops(OpTable& table);
void add_slice_ops(OpTable& table);
void add_strided_slice_ops(OpTable& table);
void add_padded_constant_op(OpTable& table);

void add_builtin_ops(OpTable& table) {
  add_apply_ops(table);
  add_candidate_sampler_ops(table);
  add_scatter_ops(table);
  add_activation_ops(table);
  add_arithmetic_ops(table);
  add_conversion_ops(table);
  add_function_ops(table);
  add_logic_ops(table);
  add_basic_ops(table);
  add_branch_ops(table);
  add_loop_ops(table);
  add_container_ops(table);
  add_convolution_ops(table);
  add_pooling_ops(table);
  add_matmul_ops(table);
  add_reduction_ops(table);
  add_scan_ops(table);
  add_segment_sum_ops(table);
  add_ranking_ops(table);
  add_softmax_ops(table);
  add_random_ops(table);
  add_batch_norm_ops(table);
  add_channel_step_ops(table);
  add_lrn_ops(table);
  add_variable_ops(table);
  add_block_ops(table);
  add_concat_ops(table);
  add_dataset_ops(table);
  add_image_ops(table);
  add_creation_ops(table);
  add_gather_ops(table);
  add_pad_ops(table);
  add_reorder_ops(table);
  add_selection_ops(table);
  add_sparse_ops(table);
  add_diagonal_ops(table);
  add_shape_ops(table);
  add_slice_ops(table);
  add_strided_slice_ops(table);
  add_padded_constant_op(table);
}

}  // namespace sluice
