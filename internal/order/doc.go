// Package order computes which sample comes at each position of an epoch. It is pure arithmetic, with no I/O and no
// clock. All that follows is part of Version.
//
// The data is cut into blocks, the blocks are permuted and dealt to C lanes, and each step of G samples is filled from
// the lanes. A lane has one reader and depends on no other. Accuracy follows a block's samples over C: a diverse batch
// is not enough when the same blocks feed many steps. Unshuffled, each rank that begins an epoch has one lane, which
// is a slice of the stored order.
//
// # Lanes of equal length
//
// Indexed data can be cut anywhere:
//
//  1. Cut it into blocks of b samples, shorter where a lane would otherwise have under two blocks, and permute them.
//  2. Cut that row into C lanes: 32b, but from 256 to 3,072, rounded up to a multiple of G. The first N mod C lanes
//     get one more sample. Position p of the epoch is the next sample of lane p mod C.
//  3. Step t is positions [tG, (t+1)G). Rank r of W takes every W-th, from r on.
//
// When G changes at a resume, the lanes' unread tails are joined and cut into new lanes.
//
// # Lanes on a line
//
// Other lanes differ in length, and may be fewer than G: see line. All end together, and at most W-1 are read by two
// ranks. A lane of counted data has one stretch of the stored order, and C is as many streams as fit the window, up to
// 512. A lane of uncounted data is as long as its bytes, and where shards can be entered, C is 8 for each sample of a
// block, from 256 to 3,072. There are no more lanes than blocks, but an epoch that begins on more ranks than C gets
// more. Fewer than 256 lanes also shuffle their own samples, a quarter of the window at a time. A lane that is one long
// page of Parquet puts off a 24th of it until the epoch ends, so that the last steps mix well.
//
// A lane enters uncounted data at the first sample boundary that it finds in its bytes. That could lie inside a
// sample, as in a tar of tars, so the lane that finishes the block before checks it.
//
// # Stages
//
// A staged lane takes a few samples of each open block in turn until it has a run: 64 samples or 1 MiB, or for windows
// 512 KiB. The results gather in a pool of one run, 128 windows or 64 batches, which is packed into items and shuffled.
// There are up to 32 such lanes, or 8 for batches, in a number that divides G, with up to 256 blocks open in all.
// A mark is the lane's place at the start of a pool, so a state holds no samples and a resume redoes one pool a lane.
//
// # Selections and draws
//
// A shuffled selection sorts its ids, and orders them as if they were the whole dataset. In a Draw, the classes' shares
// lie end to end, and the epoch is evenly spaced points on them, offset by the bit-reversed epoch so that rounding
// evens out. Ranks take adjacent batches of a step. With groups of K, each turn is K samples of one class, and a batch's
// P classes are distinct if the shares are equal and there are P or more, or if none is above 1/(P+1). With up to 4,096
// distinct weights, the samples of one weight are a class. In data of 256 MiB or more, scattered classes are pooled
// into up to 8 sweeps: see pooling.
package order
