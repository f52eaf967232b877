package image

// Labels returns those of the image's config, if it has one.
func (v View) Labels() map[string]string {
	if v.Config == nil {
		return nil
	}
	return v.Config.Labels
}
