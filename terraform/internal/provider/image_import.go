package provider

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"falsework/terraform/internal/api"
)

const (
	pieceBytes    = 8 << 20
	cancelTimeout = 30 * time.Second
)

// importVersion returns the image's id whenever a version was made, even along with an error.
func importVersion(ctx context.Context, s api.Session, m image) (string, error) {
	wish := api.ImageImportIn{Name: m.Name, Url: m.URL, Checksum: m.Checksum}
	var source *upload
	if m.File != nil {
		var err error
		if source, err = openUpload(*m.File); err != nil {
			return "", err
		}
		defer source.file.Close()
		wish.FileName, wish.FileBytes = m.File, new(source.opened.Size())
	}
	id, err := idOf(api.Reply[identified](s.CreateImageImport(ctx, nil, wish)))
	if err != nil {
		return "", err
	}
	var job api.ImageImportOut
	err = api.Wait(ctx, "the import", func() (done bool, err error) {
		job, err = api.Reply[api.ImageImportOut](s.ShowImageImport(ctx, id, nil))
		for err == nil && source != nil && job.State == api.ImportStateUploading {
			job, err = source.sendPiece(ctx, s, job)
		}
		switch {
		case api.HasCode(err, "offset-gap") || api.HasCode(err, "wrong-state"):
			return false, nil
		case job.State == api.ImportStateFailed && job.Error != nil:
			return false, errors.New(job.Error.Message)
		case job.State == api.ImportStateCancelled:
			return false, errors.New("the import was cancelled")
		}
		return job.State == api.ImportStateDone, err
	})
	if err != nil {
		job = abandonImport(ctx, s, id)
	}
	if job.ImageId == nil {
		return "", err
	}
	return *job.ImageId, err
}

// abandonImport keeps an import from making an image that Terraform does not know. It returns the
// import, which may have finished first.
func abandonImport(ctx context.Context, s api.Session, id string) api.ImageImportOut {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	job, err := api.Reply[api.ImageImportOut](s.CancelImageImport(ctx, id, nil))
	if err != nil {
		job, _ = api.Reply[api.ImageImportOut](s.ShowImageImport(ctx, id, nil))
	}
	return job
}

type upload struct {
	file   *os.File
	opened os.FileInfo
}

func openUpload(path string) (*upload, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, fmt.Errorf("%s is empty, or not a regular file", path)
	}
	file, err := os.Open(path)
	return &upload{file, info}, err
}

func (u *upload) sendPiece(ctx context.Context, s api.Session, job api.ImageImportOut) (api.ImageImportOut, error) {
	piece := make([]byte, pieceBytes)
	length, err := u.file.ReadAt(piece, job.ReceivedBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return job, err
	}
	now, err := u.file.Stat()
	if err != nil {
		return job, err
	}
	if length == 0 || now.Size() != u.opened.Size() || !now.ModTime().Equal(u.opened.ModTime()) {
		return job, fmt.Errorf("%s changed while it was being uploaded", u.file.Name())
	}
	piece, where := piece[:length], &api.UploadImagePieceParams{Offset: job.ReceivedBytes}
	if bytes.Count(piece, []byte{0}) == length {
		piece, where.Zeros = nil, new(int64(length))
	}
	return api.Reply[api.ImageImportOut](s.UploadImagePieceWithBody(ctx, job.Id, where, "application/octet-stream", bytes.NewReader(piece)))
}
