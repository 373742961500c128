package backend

import "testing"

func TestPartsCoverAShareEvenly(t *testing.T) {
	for _, n := range []int{1, 384, 1000, 30000, 1_000_000} {
		for _, count := range []int{1, 2, 7, 64} {
			whole, next, sum := Share{0, n}, 0, int64(0)
			for index := range count {
				part := whole.Part(n, index, count)
				if part.Lo != next || part.Hi < part.Lo || part.Hi != n && part.Hi%ShareUnit != 0 {
					t.Fatalf("part %d of %d for n=%d is %v, after one that ends at %d", index, count, n, part, next)
				}
				if most := whole.Entries(n)/int64(count) + int64(ShareUnit*n); part.Entries(n) > most {
					t.Errorf("part %d of %d for n=%d has %d entries, want at most %d", index, count, n, part.Entries(n), most)
				}
				next, sum = part.Hi, sum+part.Entries(n)
			}
			if want := int64(n) * int64(n+1) / 2; next != n || sum != want {
				t.Errorf("%d parts for n=%d end at %d with %d entries, want %d", count, n, next, sum, want)
			}
		}
	}
}
