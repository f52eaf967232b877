package vm

import (
	"strconv"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/network"
)

// ParseTimeout reads a time such as 90s or 10m. A bare number counts seconds.
func ParseTimeout(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, fault.Invalid.Errorf("write a time above zero, such as 90s or 10m")
	}
	return d, nil
}

// ParsePublished reads the list for Changes.Publish. A nil list changes nothing, and None adds no port.
func ParsePublished(texts []string) (*[]network.Port, error) {
	if texts == nil {
		return nil, nil
	}
	ports := []network.Port{}
	for _, text := range texts {
		if text == None {
			continue
		}
		port, err := network.ParsePublish(text)
		if err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return &ports, nil
}

// ParseDataDisks is ParseDataDisk for a list.
func ParseDataDisks(texts []string) (disks []DataDisk, err error) {
	for _, text := range texts {
		disk, err := ParseDataDisk(text)
		if err != nil {
			return nil, err
		}
		disks = append(disks, disk)
	}
	return disks, nil
}
