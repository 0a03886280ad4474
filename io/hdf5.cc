#include "sluice/io/hdf5.h"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <utility>

#include "sluice/io/reading.h"

namespace sluice::io::detail {
namespace {

using errors::DataLossError;

// HDF5 wants a name even for a file in memory, and first looks for it on the disk.
constexpr const char* kImpossiblePath = "/dev/null/memory.h5";

// Passes on the result of an HDF5 call, or throws with the innermost reason for its failure.
template <class Result>
Result checked(Result result) {
  if (result >= 0) return result;
  std::string reason;
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* kept) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(kept) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &reason);
  fail<DataLossError>("the HDF5 file is damaged or incomplete (", reason, ")");
}

// Owns an HDF5 identifier of any kind.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// HDF5 isn't always built for threads, and prints its errors unless it is told not to.
class QuietTurn {
 public:
  QuietTurn() {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  ~QuietTurn() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

 private:
  static inline std::mutex mutex_;
  std::scoped_lock<std::mutex> lock_{mutex_};
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

Handle in_memory() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access, size_t{1} << 20, false));
  return access;
}

Handle making_groups() {
  Handle links(H5Pcreate(H5P_LINK_CREATE));
  checked(H5Pset_create_intermediate_group(links, 1));
  return links;
}

// An attribute holds at most 64 KiB, unless its group keeps the order of its attributes. Asking for
// a later file format would do too, but HDF5 1.10 gets its checksum wrong for a file in memory.
Handle allowing_long_attributes(hid_t kind) {
  Handle creation(H5Pcreate(kind));
  checked(H5Pset_attr_creation_order(creation, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
  return creation;
}

void require_plain_storage(hid_t dataset, const std::string& name) {
  const Handle layout(H5Dget_create_plist(dataset));
  require<errors::PermissionDeniedError>(
      H5Pget_external_count(layout) == 0 && H5Pget_layout(layout) != H5D_VIRTUAL, "'", name,
      "' keeps its data in another file, which is never read");
  for (int i = 0; i < H5Pget_nfilters(layout); ++i) {
    // For any other filter, HDF5 would search the disk for a plugin.
    const H5Z_filter_t filter =
        H5Pget_filter2(layout, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    require<errors::UnimplementedError>(
        filter == H5Z_FILTER_DEFLATE || filter == H5Z_FILTER_SHUFFLE ||
            filter == H5Z_FILTER_FLETCHER32,
        "'", name, "' is compressed with HDF5 filter ", filter, "; only gzip is read");
  }
}

void require_self_contained(hid_t file) {
  using Links = std::vector<std::pair<std::string, H5L_type_t>>;
  Links links;
  const auto collect = [](hid_t, const char* name, const H5L_info_t* link, void* all) -> herr_t {
    static_cast<Links*>(all)->emplace_back(name, link->type);
    return 0;
  };
  checked(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, collect, &links));
  for (const auto& [name, type] : links) {
    require<errors::PermissionDeniedError>(type == H5L_TYPE_HARD || type == H5L_TYPE_SOFT, "'",
                                           name,
                                           "' is a link to another file, which is never read");
    if (type == H5L_TYPE_SOFT) continue;
    const Handle object(H5Oopen(file, name.c_str(), H5P_DEFAULT));
    if (H5Iget_type(object) == H5I_DATASET) require_plain_storage(object, name);
  }
}

Shape shape_of(hid_t space) {
  std::array<hsize_t, H5S_MAX_RANK> dims{};
  const int rank = checked(H5Sget_simple_extent_dims(space, dims.data(), nullptr));
  const Shape shape = std::vector<int64_t>(dims.begin(), dims.begin() + rank);
  require<DataLossError>(shape.is_fully_defined() && H5Sget_simple_extent_type(space) != H5S_NULL,
                         "an array has no size");
  return shape;
}

Handle space_of(const Shape& shape) {
  const std::vector<hsize_t> dims(shape.begin(), shape.end());
  return Handle(dims.empty() ? H5Screate(H5S_SCALAR)
                             : H5Screate_simple(shape.rank(), dims.data(), nullptr));
}

hid_t native_type(DType dtype) {
  require(dtype == float32 || dtype == int64, "can't keep ", dtype, " in an HDF5 file");
  return dtype == float32 ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT64;
}

// Writes strings of one fixed length, which every version of h5py hands to Keras in the same way.
void write_texts(hid_t file, const std::string& object, const std::string& name,
                 const std::vector<std::string>& texts, const Shape& shape) {
  size_t width = 1;
  for (const std::string& text : texts) width = std::max(width, text.size());
  std::string padded;
  for (const std::string& text : texts) padded.append(text).append(width - text.size(), '\0');

  const Handle type(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type, width));
  checked(H5Tset_strpad(type, H5T_STR_NULLPAD));
  const Handle attribute(H5Acreate_by_name(file, object.c_str(), name.c_str(), type,
                                           space_of(shape), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Awrite(attribute, type, padded.data()));
}

}  // namespace

struct Hdf5File::State {
  QuietTurn turn;
  std::optional<Handle> file;
  // What arrays may still claim. Reading spends it, so that one array can't be read without end.
  size_t unclaimed_bytes = 0;
  size_t size = 0;
};

Hdf5File::Hdf5File(std::unique_ptr<State> state) : state_(std::move(state)) {
  require_self_contained(*state_->file);
  hsize_t size = 0;
  checked(H5Fget_filesize(*state_->file, &size));
  state_->size = size;
  state_->unclaimed_bytes = size * kMaxDeflateRatio;
}

Hdf5File::Hdf5File(Hdf5File&&) noexcept = default;
Hdf5File::~Hdf5File() = default;

Hdf5File Hdf5File::create() {
  auto state = std::make_unique<State>();
  state->file.emplace(H5Fcreate(kImpossiblePath, H5F_ACC_TRUNC,
                                allowing_long_attributes(H5P_FILE_CREATE), in_memory()));
  return Hdf5File(std::move(state));
}

Hdf5File Hdf5File::from_bytes(std::string_view bytes) {
  if (!bytes.starts_with("\x89HDF")) fail_wrong_format(bytes, "an HDF5 file");
  auto state = std::make_unique<State>();
  const Handle access = in_memory();
  checked(H5Pset_file_image(access, const_cast<char*>(bytes.data()), bytes.size()));  // Copies.
  state->file.emplace(H5Fopen(kImpossiblePath, H5F_ACC_RDONLY, access));
  return Hdf5File(std::move(state));
}

Hdf5File Hdf5File::open(const std::filesystem::path& path) {
  auto state = std::make_unique<State>();
  state->file.emplace(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  return Hdf5File(std::move(state));
}

bool Hdf5File::contains(const std::string& object) const {
  return H5Lexists(*state_->file, object.c_str(), H5P_DEFAULT) > 0;
}

bool Hdf5File::has_attribute(const std::string& object, const std::string& name) const {
  return H5Aexists_by_name(*state_->file, object.c_str(), name.c_str(), H5P_DEFAULT) > 0;
}

std::vector<std::string> Hdf5File::read_strings(const std::string& object,
                                                const std::string& name) const {
  require<DataLossError>(has_attribute(object, name), "'", object, "' lacks its ", name);
  const Handle attribute(
      H5Aopen_by_name(*state_->file, object.c_str(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  const size_t count = checked(H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))));
  if (count == 0) return {};  // h5py gives an empty list the type float64.
  const size_t width = std::max<size_t>(H5Tget_size(type), 1);
  require<DataLossError>(H5Tget_class(type) == H5T_STRING && count <= state_->size / width, "the ",
                         name, " of '", object, "' is not text");

  std::vector<std::string> texts(count);
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(count);
    checked(H5Aread(attribute, type, pointers.data()));
    for (size_t i = 0; i < count; ++i) {
      if (pointers[i] != nullptr) texts[i] = pointers[i];
      H5free_memory(pointers[i]);
    }
  } else {
    std::string padded(count * width, '\0');
    checked(H5Aread(attribute, type, padded.data()));
    for (size_t i = 0; i < count; ++i) {
      const std::string_view text = std::string_view(padded).substr(i * width, width);
      texts[i] = text.substr(0, text.find('\0'));
    }
  }
  return texts;
}

Array Hdf5File::read_array(const std::string& object) const {
  const Handle dataset(H5Dopen2(*state_->file, object.c_str(), H5P_DEFAULT));
  const Handle type(H5Dget_type(dataset));
  const H5T_class_t kind = H5Tget_class(type);
  require<DataLossError>(kind == H5T_FLOAT || kind == H5T_INTEGER, "'", object,
                         "' holds no numbers");

  const Shape shape = shape_of(Handle(H5Dget_space(dataset)));
  const bool compressed = H5Pget_nfilters(Handle(H5Dget_create_plist(dataset))) > 0;
  const size_t stored = std::min<size_t>(H5Dget_storage_size(dataset), state_->size);
  const size_t room =
      std::min(stored * (compressed ? kMaxDeflateRatio : 1), state_->unclaimed_bytes);
  const size_t count = shape.num_elements();
  const size_t width = std::max<size_t>(H5Tget_size(type), 1);
  require<DataLossError>(count <= room / width, "'", object, "' claims the shape ", shape,
                         ", more than the file holds");
  state_->unclaimed_bytes -= count * width;

  Array array = Array::empty(kind == H5T_FLOAT ? float32 : int64, shape);
  if (count > 0) {
    checked(
        H5Dread(dataset, native_type(array.dtype()), H5S_ALL, H5S_ALL, H5P_DEFAULT, array.bytes()));
  }
  return array;
}

void Hdf5File::add_group(const std::string& object) {
  if (contains(object)) return;
  const Handle group(H5Gcreate2(*state_->file, object.c_str(), making_groups(),
                                allowing_long_attributes(H5P_GROUP_CREATE), H5P_DEFAULT));
}

void Hdf5File::add_array(const std::string& object, const Array& array) {
  const hid_t type = native_type(array.dtype());
  const Handle dataset(H5Dcreate2(*state_->file, object.c_str(), type, space_of(array.shape()),
                                  making_groups(), H5P_DEFAULT, H5P_DEFAULT));
  if (array.size() > 0)
    checked(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.bytes()));
}

void Hdf5File::write_string(const std::string& object, const std::string& name,
                            const std::string& text) {
  write_texts(*state_->file, object, name, {text}, {});
}

void Hdf5File::write_strings(const std::string& object, const std::string& name,
                             const std::vector<std::string>& texts) {
  write_texts(*state_->file, object, name, texts, {std::ssize(texts)});
}

std::string Hdf5File::to_bytes() const {
  checked(H5Fflush(*state_->file, H5F_SCOPE_GLOBAL));
  std::string bytes(checked(H5Fget_file_image(*state_->file, nullptr, 0)), '\0');
  checked(H5Fget_file_image(*state_->file, bytes.data(), bytes.size()));
  return bytes;
}

}  // namespace sluice::io::detail
