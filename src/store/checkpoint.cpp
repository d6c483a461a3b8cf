#include "endprompt/store/checkpoint.h"

#include <array>
#include <deque>
#include <format>

#include "endprompt/base/parallel.h"

namespace endprompt {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, samples, updates)

namespace {

constexpr const char* kManifest = "manifest.json";
constexpr const char* kManifestChecksum = "manifest.xxh3";

std::string prefix_of(StatePart part) {
  constexpr std::array kNames{"weights-", "first_moment-", "second_moment-", "frozen-", "start-"};
  return kNames.at(static_cast<size_t>(part));
}

/// Joins the pieces in several files back into whole tensors.
class PiecedTensors : public hf::TensorSource {
 public:
  explicit PiecedTensors(fs::path folder) : folder_(std::move(folder)) {}

  void add(const std::string& name) {
    const hf::SafetensorsReader& file = files_.emplace_back(folder_ / name);
    for (const auto& [key, entry] : file.entries()) {
      const size_t at = key.rfind('@');
      const int64_t first = std::stoll(key.substr(at + 1));
      pieces_[key.substr(0, at)].push_back({&file, &entry, {first, first + entry.elements}});
    }
  }

  void read(const std::string& name, int64_t first, std::span<float> out) const override {
    int64_t missing = std::ssize(out);
    if (const auto tensor = pieces_.find(name); tensor != pieces_.end()) {
      for (const Piece& piece : tensor->second) {
        const Range part = piece.range.overlap({first, first + std::ssize(out)});
        if (part.empty()) continue;
        piece.file->read(*piece.entry, part.begin - piece.range.begin,
                         out.subspan(part.begin - first, part.size()));
        missing -= part.size();
      }
    }
    if (missing != 0)
      throw DamagedCheckpoint("{}: tensor {} is incomplete", folder_.string(), name);
  }

 private:
  struct Piece {
    const hf::SafetensorsReader* file;
    const hf::SafetensorsReader::Entry* entry;
    Range range;
  };

  fs::path folder_;
  std::deque<hf::SafetensorsReader> files_;
  std::map<std::string, std::vector<Piece>> pieces_;
};

void require_present(const fs::path& file) {
  if (!fs::exists(file)) throw DamagedCheckpoint("{}: is missing", file.string());
}

void require_checksum(const fs::path& file, const std::string& expected) {
  require_present(file);
  if (Hasher().add_file(file).digest() != expected) {
    throw DamagedCheckpoint("{}: is damaged or cut off (wrong checksum)", file.string());
  }
}

}  // namespace

void require_known_format(const Json& document, const fs::path& file) {
  if (const Json version = document.value("format_version", Json());
      !version.is_number_integer() || version < 1 || version > kFormatVersion) {
    throw InputError(
        "{}: has format version {}, and this release reads up to {}; upgrade endprompt",
        file.string(), excerpt(version), kFormatVersion);
  }
}

Checksums write_state_file(const fs::path& folder, StatePart part, int rank,
                           std::span<const TensorPiece> pieces, const hf::TensorSource& values,
                           hf::Dtype dtype) {
  std::vector<hf::TensorInfo> tensors;
  for (const auto& [name, range] : pieces) {
    tensors.push_back({std::format("{}@{}", name, range.begin), {range.size()}});
  }
  const std::string file = std::format("{}{:05}.safetensors", prefix_of(part), rank);
  hf::SafetensorsWriter writer(folder / file, tensors, dtype);
  for (const TensorPiece& piece : pieces) {
    values.stream(piece.name, piece.range,
                  [&](int64_t, std::span<const float> elements) { writer.append(elements); });
  }
  return {{file, writer.finish()}};
}

void write_manifest(const fs::path& folder, const Progress& progress, const Json& run,
                    const Checksums& files) {
  write_json(
      folder / kManifest,
      {{"format_version", kFormatVersion}, {"progress", progress}, {"run", run}, {"files", files}});
  write_file(folder / kManifestChecksum, Hasher().add_file(folder / kManifest).digest());
}

bool Checkpoint::exists_at(const fs::path& folder) {
  return fs::exists(folder / kManifestChecksum) ||
         fs::exists(folder / kModelFolder / "config.json");
}

Checkpoint::Checkpoint(const fs::path& folder) : folder_(folder) {
  require_present(folder / kManifestChecksum);
  require_checksum(folder / kManifest, read_file(folder / kManifestChecksum));
  const Json manifest = read_json(folder / kManifest);
  require_known_format(manifest, folder / kManifest);
  blame(folder / kManifest, [&] {
    progress_ = manifest.at("progress");
    run_ = manifest.at("run");
    files_ = manifest.at("files");
  });
}

void Checkpoint::verify(int share, int of) const {
  std::vector<std::string> names;
  for (int index = 0; const auto& [name, checksum] : files_) {
    if (index++ % of == share) names.push_back(name);
  }
  verify_files(names);
}

void Checkpoint::verify_model() const {
  std::vector<std::string> names;
  for (const auto& [name, checksum] : files_) {
    if (name.starts_with(kModelFolder) || name.starts_with(prefix_of(StatePart::kWeights)) ||
        name.starts_with(prefix_of(StatePart::kFrozen)) ||
        name.starts_with(prefix_of(StatePart::kStart)))
      names.push_back(name);
  }
  verify_files(names);
}

void Checkpoint::verify_files(const std::vector<std::string>& names) const {
  parallel_tasks(std::ssize(names),
                 [&](int64_t i) { require_checksum(folder_ / names[i], files_.at(names[i])); });
}

bool Checkpoint::has(StatePart part) const {
  return std::ranges::any_of(
      files_, [&](const auto& file) { return file.first.starts_with(prefix_of(part)); });
}

std::unique_ptr<hf::TensorSource> Checkpoint::open(StatePart part) const {
  auto tensors = std::make_unique<PiecedTensors>(folder_);
  for (const auto& [name, checksum] : files_) {
    if (name.starts_with(prefix_of(part))) tensors->add(name);
  }
  return tensors;
}

}  // namespace endprompt
