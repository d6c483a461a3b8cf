#include <set>

#include "endprompt/base/hash.h"
#include "endprompt/base/math.h"
#include "endprompt/base/parallel.h"
#include "endprompt/base/process.h"
#include "endprompt/base/random.h"
#include "endprompt/base/text.h"
#include "support/refusal.h"
#include "support/temp_folder.h"

namespace endprompt {
namespace {

using test::Refuses;

TEST(Permute, IsABijectionOfEverySize) {
  for (int64_t size = 1; size < 300; ++size) {
    std::set<int64_t> seen;
    for (int64_t i = 0; i < size; ++i)
      seen.insert(permute(i, size, Random(Purpose::kOrder, {size})));
    ASSERT_EQ(std::ssize(seen), size);
    ASSERT_EQ(*seen.begin(), 0);
    ASSERT_EQ(*seen.rbegin(), size - 1);
  }
}

TEST(Permute, SendsAnIndexAnywhereAlike) {
  std::vector<int> counts(10);
  for (int64_t seed = 0; seed < 20000; ++seed)
    ++counts[permute(3, 10, Random(Purpose::kOrder, {seed}))];
  for (const int count : counts) EXPECT_NEAR(count, 2000, 170);  // Four standard deviations.
}

TEST(Range, PiecesTileItEvenly) {
  for (int64_t size = 0; size < 20; ++size) {
    for (int64_t count = 1; count < 8; ++count) {
      int64_t next = 5;
      for (int64_t i = 0; i < count; ++i) {
        const Range piece = Range{5, 5 + size}.piece(i, count);
        EXPECT_EQ(std::exchange(next, piece.end), piece.begin);
        EXPECT_THAT(piece.size(), testing::AnyOf(size / count, ceil_div(size, count)));
      }
      EXPECT_EQ(next, 5 + size);
    }
  }
}

TEST(ParallelTasks, RethrowTheEarliestFailure) {
  const auto run = [] {
    parallel_tasks(100, [](int64_t i) {
      if (i % 7 == 3) throw InputError("task {}.", i);
    });
  };
  EXPECT_THAT(run, Refuses("task 3."));
}

TEST(StagedFolder, AppearsWholeOrNotAtAll) {
  const test::TempFolder root;
  root.write(".out.partial/left by a killed writer", "");
  write_file(StagedFolder(root / "out").path() / "a", "abandoned");
  EXPECT_TRUE(fs::is_empty(root.path()));
  {
    StagedFolder staged(root / "out/");
    write_file(staged.path() / "b", "kept");
    EXPECT_FALSE(fs::exists(root / "out"));
    EXPECT_THAT([&] { const StagedFolder second(root / "out"); }, Refuses("another job"));
    staged.publish();
  }
  EXPECT_EQ(read_file(root / "out/b"), "kept");
  EXPECT_THAT([&] { const StagedFolder again(root / "out"); }, Refuses("already exists"));
}

TEST(Hasher, IsXxh3) { EXPECT_EQ(Hasher().digest(), "2d06800538d394c2"); }

TEST(ExpandHome, GoesByTheStartOfAPath) {
  const std::string home = environment("HOME").value();
  EXPECT_EQ(expand_home("~"), home);
  EXPECT_EQ(expand_home("~/a/~"), home + "/a/~");
  EXPECT_EQ(expand_home("~root/a"), "/root/a");
  EXPECT_EQ(expand_home("~$draft.txt"), "~$draft.txt");
}

TEST(RequireUtf8, NamesTheLine) {
  require_utf8("naïve\n文字", "f");
  EXPECT_THAT([] { require_utf8("a\nb\n\xED\xA0\x80", "f", 10); }, Refuses("f:12:"));
  EXPECT_THAT([] { require_utf8(std::string_view("a\0", 2), "f"); }, Refuses("f:1:", "0x00"));
}

}  // namespace
}  // namespace endprompt
