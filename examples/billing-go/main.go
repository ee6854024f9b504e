// A phone bill for each customer and month, from the sms, mms and call streams.
package main

import (
	"errors"

	"foldhost"
)

type Usage struct {
	From    foldhost.Text `json:"from"`
	Name    string        `json:"name"`
	At      string        `json:"at"`
	Seconds *uint64       `json:"seconds"`
	Cents   int64         `json:"cents"`
}

type Bill struct {
	Name        string `json:"name"`
	Month       string `json:"month"`
	SMS         uint64 `json:"sms"`
	MMS         uint64 `json:"mms"`
	CallSeconds uint64 `json:"call_seconds"`
	TotalCents  int64  `json:"total_cents"`
}

const monthBytes = len("2013-01")

func keys(event foldhost.Event[Usage]) ([]string, error) {
	usage := event.Data
	if len(usage.At) < monthBytes {
		return nil, errors.New("`at` is not an RFC 3339 time")
	}
	return []string{"customers/" + string(usage.From) + "/" + usage.At[:monthBytes]}, nil
}

func fold(bill *Bill, event foldhost.Event[Usage], _ *foldhost.Context) error {
	usage := event.Data
	bill.Name, bill.Month = usage.Name, usage.At[:monthBytes]
	switch {
	case event.Type == "Sms":
		bill.SMS++
	case event.Type == "Mms":
		bill.MMS++
	case usage.Seconds == nil:
		return errors.New("a call needs `seconds`")
	default:
		bill.CallSeconds = foldhost.Add(bill.CallSeconds, *usage.Seconds)
	}
	bill.TotalCents = foldhost.Add(bill.TotalCents, usage.Cents)
	return nil
}

func init() {
	foldhost.Export(foldhost.Projection[Bill, Usage]{
		From: foldhost.From{
			Categories: []string{"sms", "mms", "call"},
			Types:      []string{"Sms", "Mms", "Call"},
		},
		Keys: keys,
		Fold: fold,
	})
}

func main() {}
