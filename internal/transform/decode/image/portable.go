//go:build !(turbo && cgo)

package image

// Library names the JPEG library that is linked in. It is empty where Go's decoder does the work.
func Library() string { return "" }

const hasLibrary = false

type native struct{ row []int32 }

func (n *native) release() {}

func (n *native) largestBuffer() int { return 4 * cap(n.row) }

func (d *Decoder) decodeJPEG(data []byte, h header, g geometry, o *Options) (picture, geometry, error) {
	return d.decodeInGo(data, h, g, o)
}

func (d *Decoder) resize(out, pix []byte, stride int) {
	resizeInGo(out, pix, stride, &d.x, &d.y, &d.row)
}

func toRGB(ys, cbs, crs []byte) { toRGBInGo(ys, cbs, crs) }

func interleave(out, reds, greens, blues []byte) { interleaveInGo(out, reds, greens, blues) }

var sumLuma, saturate, turnHue = sumLumaInGo, saturateInGo, turnHueInGo
