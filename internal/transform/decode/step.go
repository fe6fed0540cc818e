package decode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/base/explain"
	"headrace/internal/catalog/dataset"
	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

// arguments are those of the step. Each map is by the columns' names.
type arguments struct {
	Images map[string]*image.Options `json:"images"`
	// Copies names, for a column of images, the columns that take its place.
	Copies map[string][]string `json:"copies"`
	Masks  map[string]struct {
		image.MaskOptions
		Of string `json:"of"`
	} `json:"masks"`
	Boxes map[string]struct {
		Boxes
		Of     string   `json:"of"`
		Labels []string `json:"labels"`
	} `json:"boxes"`
	Keypoints map[string]struct {
		Keypoints
		Of string `json:"of"`
	} `json:"keypoints"`
	// Labels has the number of classes of a column that mixup blends, or zero for those that it names.
	Labels map[string]int `json:"labels"`
	// Stored are the columns that the user wants as they are, whatever they hold.
	Stored []string `json:"stored"`
}

// marking is the fields of a view, as they are being marked.
type marking struct {
	schema *arrow.Schema
	fields []arrow.Field
	// images are the columns that the step decodes, of which one is followed by default.
	images []string
}

// Images is the step that marks columns of image files, and those that follow one's crop and flip.
func Images(_ context.Context, parent *dataset.Dataset, text json.RawMessage) (_ *dataset.Dataset, err error) {
	var step arguments
	if err := json.Unmarshal(text, &step); err != nil {
		return nil, explain.Error(err)
	}
	if parent, err = addColumns(parent, step); err != nil {
		return nil, err
	}
	m := &marking{schema: parent.Schema, fields: parent.Schema.Fields(), images: slices.Sorted(maps.Keys(step.Images))}
	for _, name := range m.images {
		err = cmp.Or(err, m.markFile(name, spec{Image: step.Images[name]}))
	}
	for _, name := range slices.Sorted(maps.Keys(step.Masks)) {
		s := spec{Mask: new(step.Masks[name].MaskOptions)}
		err = cmp.Or(err, about("the mask", name, cmp.Or(s.Mask.Check(), m.link(&s, step.Masks[name].Of))))
		if err == nil {
			err = m.markMask(name, s)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(step.Keypoints)) {
		err = cmp.Or(err, about("the keypoints", name, m.markKeypoints(name, step.Keypoints[name].Keypoints, step.Keypoints[name].Of)))
	}
	for _, name := range slices.Sorted(maps.Keys(step.Boxes)) {
		each := step.Boxes[name]
		err = cmp.Or(err, about("the boxes", name, m.markBoxes(name, each.Boxes, each.Of, each.Labels)))
	}
	for _, name := range slices.Sorted(maps.Keys(step.Labels)) {
		err = cmp.Or(err, about("the mixup labels", name, m.markLabels(name, step.Labels[name])))
	}
	if err = cmp.Or(err, m.checkWarps(), m.leftBehind(step.Stored)); err != nil {
		return nil, err
	} else if image.Library() == "" {
		parent.Notify("this build has no libjpeg-turbo, so JPEGs are decoded several times more slowly: see docs/production.md to build with it")
	}
	return parent.Relabel(m.fields), nil
}

func about(what, column string, err error) error {
	if err != nil {
		return fmt.Errorf("%s of column %q: %w", what, column, err)
	}
	return nil
}

func errDecoded(name string) error {
	return fmt.Errorf("column %q is decoded already: decode the dataset from before that", name)
}

func checkFiles(field arrow.Field) error {
	if IsMarked(field) {
		return errDecoded(field.Name)
	} else if encoding := table.Encoding(field); encoding != "" {
		return fmt.Errorf("column %q holds %s values, and not the bytes of image files: change it with map", field.Name, encoding)
	} else if !table.IsBlob(field) {
		return fmt.Errorf("column %q holds %s, and not the bytes of image files: change it with map", field.Name, field.Type)
	}
	return nil
}

func (m *marking) markFile(name string, s spec) error {
	i, err := table.Find(m.schema, name)
	if err == nil {
		err = checkFiles(m.fields[i])
		m.fields[i] = s.mark(name)
	}
	return err
}

// newID is one that no column has.
func (m *marking) newID() (id int) {
	for _, field := range m.fields {
		s, _ := specOf(field)
		id = max(id, s.ID)
	}
	return id + 1
}

// link makes a spec follow an image: the named one, or else the only one.
func (m *marking) link(s *spec, of string) error {
	var names []string
	for _, field := range m.fields {
		if other, _ := specOf(field); other.Image != nil && (of == field.Name || of == "" && (m.images == nil || slices.Contains(m.images, field.Name))) {
			names = append(names, field.Name)
		}
	}
	if len(names) == 0 {
		return errors.New(`it follows an image: decode that too, as in decode(image=headrace.Image(512), mask=headrace.Mask()), or check of=`)
	} else if len(names) > 1 {
		return fmt.Errorf("it could follow %s: name one with of=", strings.Join(names, " or "))
	}
	i := m.schema.FieldIndices(names[0])[0]
	leader, _ := specOf(m.fields[i])
	if leader.Image.Views > 0 {
		return fmt.Errorf("it cannot follow all views of %q: give each its own column with a dict, and name one with of=", names[0])
	}
	leader.ID = cmp.Or(leader.ID, m.newID())
	s.Of, s.Like, m.fields[i] = leader.ID, leader.Image, leader.mark(names[0])
	return nil
}

// coordinates finds a column of lists of numbers.
func (m *marking) coordinates(name string) (int, error) {
	i, err := table.Find(m.schema, name)
	if err != nil {
		return 0, err
	} else if s, _ := specOf(m.fields[i]); s.Boxes != nil || s.Keypoints != nil {
		return 0, errDecoded(name)
	} else if !holdsNumbers(m.fields[i].Type) {
		return 0, fmt.Errorf("it holds %s, and not lists of numbers: in JSON Lines, give it a type with the setting types", m.fields[i].Type)
	}
	return i, nil
}

func (m *marking) markKeypoints(name string, k Keypoints, of string) error {
	i, err := m.coordinates(name)
	if err != nil {
		return err
	}
	s, _ := specOf(m.fields[i])
	k.Format = cmp.Or(k.Format, noteOf(m.fields[i], table.CoordinatesKey))
	if k.Flipped == nil {
		_ = json.Unmarshal([]byte(noteOf(m.fields[i], table.FlippedKey)), &k.Flipped) // most columns have none
	}
	if err := m.link(&s, of); err != nil {
		return err
	}
	flips := s.Like.Flip
	s.Keypoints, s.Like = &k, nil
	m.fields[i] = s.note(m.fields[i])
	return k.check(flips)
}

func (m *marking) markBoxes(name string, b Boxes, of string, labels []string) error {
	i, err := m.coordinates(name)
	if err != nil {
		return err
	}
	b.Format = cmp.Or(b.Format, noteOf(m.fields[i], table.CoordinatesKey))
	s := spec{Boxes: &b}
	if err := cmp.Or(b.check(), m.link(&s, of)); err != nil {
		return err
	}
	s.ID, s.Like = m.newID(), nil
	m.fields[i] = s.note(m.fields[i])
	if labels, err = m.labelsOf(m.fields[i], labels); err != nil {
		return err
	}
	for _, label := range labels {
		at, err := table.Find(m.schema, label)
		if err != nil {
			return err
		}
		own, _ := specOf(m.fields[at])
		if _, isList := m.fields[at].Type.(arrow.ListLikeType); !isList || own.Per != 0 || own.Boxes != nil {
			return fmt.Errorf("%q is no list with a value for each of these boxes: leave it out of labels=", label)
		}
		own.Per = s.ID
		m.fields[at] = own.note(m.fields[at])
	}
	return nil
}

// labelsOf adds, to the named columns, those that the boxes' format says go with them. It makes no guess about other
// lists, which would fall out of step with the boxes unnoticed.
func (m *marking) labelsOf(boxes arrow.Field, named []string) ([]string, error) {
	labels, isDescribed := slices.Clone(named), noteOf(boxes, table.CoordinatesKey) != ""
	var others []string
	for _, field := range m.fields {
		own, _ := specOf(field)
		if _, isList := field.Type.(arrow.ListLikeType); isDescribed && noteOf(field, table.PerBoxKey) != "" || own.Outlines && own.Per == 0 {
			labels = append(labels, field.Name)
		} else if field.Name != boxes.Name && (isList || field.Type.ID() == arrow.STRUCT) {
			others = append(others, field.Name)
		}
	}
	if slices.Sort(labels); named == nil && others != nil {
		return nil, fmt.Errorf("boxes that are cropped away are dropped: name the columns that have a value for each box with labels=, or pass [] if %s has none",
			strings.Join(others, " or "))
	}
	return slices.Compact(labels), nil
}

func noteOf(field arrow.Field, key string) string {
	note, _ := field.Metadata.GetValue(key)
	return note
}
