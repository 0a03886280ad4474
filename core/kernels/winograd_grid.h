#pragma once

#include <cstdint>

#include "sluice/core/kernels/convolution_method.h"
#include "sluice/core/memory.h"

namespace sluice::kernels {

/// Where a Winograd tile lies in a batch of images. It may stick out on any side.
struct TilePlace {
  bool is_inside(int rows, int columns) const {
    return y >= 0 && x >= 0 && y + rows <= height && x + columns <= width;
  }
  bool has(int row, int column) const {
    return x + column >= 0 && x + column < width && y + row >= 0 && y + row < height;
  }
  int64_t offset(int row, int column) const {
    return ((image * height + y) * width + x) * depth + row * (width * depth) + column * depth;
  }

  int64_t image = 0;
  int64_t y = 0;
  int64_t x = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t depth = 0;
};

/// The tiles that cover the outputs of a piece.
class TileGrid {
 public:
  enum Side { kInputs, kOutputs };

  TileGrid(const PieceShape& piece, WinogradForm form)
      : window_(piece.regions.window),
        tile_height_(form.side()),
        tile_width_(form.across(form.side())),
        rows_(ceil_div(window_.rows.output, tile_height_)),
        columns_(ceil_div(window_.columns.output, tile_width_)),
        count_(piece.images * rows_ * columns_) {}

  /// Visits even blocks of at most `most` tiles, which is an even number.
  template <class Visit>
  void for_each_block(int64_t most, const Visit& visit) const {
    const auto blocks = static_cast<int>(ceil_div(count_, most));
    for (int block = 0; block < blocks; ++block) visit(Range::share(count_, block, blocks, 2));
  }

  /// Calls `visit(index in the block, place)` for the inputs or the outputs of each tile.
  template <class Visit>
  [[gnu::always_inline]] void for_each_place(Range block, Side side, int64_t depth,
                                             const Visit& visit) const {
    const bool of_inputs = side == kInputs;
    TilePlace place{.image = block.begin / (rows_ * columns_),
                    .height = of_inputs ? window_.rows.input : window_.rows.output,
                    .width = of_inputs ? window_.columns.input : window_.columns.output,
                    .depth = depth};
    int64_t y = block.begin / columns_ % rows_;
    int64_t x = block.begin % columns_;
    for (int64_t index = 0; index < block.size(); ++index) {
      place.y = y * tile_height_ - (of_inputs ? window_.rows.padding : 0);
      place.x = x * tile_width_ - (of_inputs ? window_.columns.padding : 0);
      visit(index, place);
      if (++x < columns_) continue;
      x = 0;
      if (++y < rows_) continue;
      y = 0;
      ++place.image;
    }
  }

 private:
  const Window& window_;
  int64_t tile_height_;
  int64_t tile_width_;
  int64_t rows_;
  int64_t columns_;
  int64_t count_;
};

}  // namespace sluice::kernels
