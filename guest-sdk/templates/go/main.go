// The balance of each account.
package main

import "foldhost"

type Account struct {
	BalanceCents int64 `json:"balance_cents"`
}

type Transaction struct {
	AmountCents int64 `json:"amount_cents"`
}

func fold(account *Account, event foldhost.Event[foldhost.JSON], context *foldhost.Context) error {
	if event.Type == "Closed" {
		context.Remove()
		return nil
	}
	transaction, err := foldhost.Decode[Transaction](event.Data)
	if err != nil {
		return err
	}
	if event.Type == "Credit" {
		account.BalanceCents = foldhost.Add(account.BalanceCents, transaction.AmountCents)
	} else {
		account.BalanceCents = foldhost.Subtract(account.BalanceCents, transaction.AmountCents)
	}
	return nil
}

func init() {
	foldhost.Export(foldhost.Projection[Account, foldhost.JSON]{
		From: foldhost.From{
			Categories: []string{"account"},
			Types:      []string{"Credit", "Debit", "Closed"},
		},
		Fold: fold,
	})
}

// Go requires a main, but foldhost never runs it.
func main() {}
